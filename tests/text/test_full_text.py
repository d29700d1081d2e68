import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from qa_keras.config import Config
from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.datasets.labels import TEACHER_LOGITS
from qa_keras.errors import QaError
from qa_keras.inference.sliding_window import SlidingWindowScorer
from qa_keras.preprocessing.batcher import QuestionWindow
from qa_keras.preprocessing.model_families import build_batcher
from qa_keras.preprocessing.training_batches import TrainingBatchSampler
from qa_keras.text.corpus import Corpus
from qa_keras.text.subword_vocabulary import SubwordVocabulary
from qa_keras.text.tokenization import tokenize
from qa_keras.text.word_vectors import WordVectors
from tests.helpers import DEV

CONFIG = Config(model="transformer", max_positions=512, context_len=64, match_features=True)
SPECIAL_TOKENS = ["<s>", "</s>", "<unk>", "[SEP]"]
ASCII = [chr(code) for code in range(33, 127)]
KINDS = ["word_piece", "byte_level", "unigram"]


def build_description(kind):
    """Return a tiny tokenizer.json. The special tokens have ids 0 to 3."""
    processor = {"type": "RobertaProcessing", "sep": ["</s>", 1], "cls": ["<s>", 0]}
    processor |= {"trim_offsets": True, "add_prefix_space": False}
    if kind == "word_piece":
        subwords = [*SPECIAL_TOKENS, *ASCII, *(f"##{c}" for c in ASCII), "didn", "18", "##76"]
        flags = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
        normalizer = {"type": "BertNormalizer", "strip_accents": None, **flags}
        pre_tokenizer = {"type": "BertPreTokenizer"}
        processor = {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["<s>", 0]}
        model = {"type": "WordPiece", "unk_token": "<unk>", "continuing_subword_prefix": "##"}
        model |= {"max_input_chars_per_word": 100}
    elif kind == "byte_level":
        merges = ["d i", "di d", "did n", "Ġ didn", "' t", ") .", "Ġ (", "1 8", "7 6", "Ġ a"]
        alphabet = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
        subwords = [*SPECIAL_TOKENS, *alphabet, *(merge.replace(" ", "") for merge in merges)]
        normalizer = None
        pre_tokenizer = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
        model = {"type": "BPE", "merges": merges}
    else:
        subwords = [*SPECIAL_TOKENS, *ASCII, "▁", "é", "▁didn", ").", "18", "76", "▁a"]
        normalizer = {"type": "NFKC"}
        metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
        steps = [{"type": "WhitespaceSplit"}, metaspace]
        pre_tokenizer = {"type": "Sequence", "pretokenizers": steps}
        model = {"type": "Unigram", "unk_id": 2, "vocab": [[s, -1.0] for s in subwords]}
    model.setdefault("vocab", {subword: index for index, subword in enumerate(subwords)})
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": token, "special": True, **flags}
            for index, token in enumerate(SPECIAL_TOKENS)
        ],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": processor,
        "model": model,
    }


def load_tokenizer(kind):
    tokenizer = Tokenizer.from_str(json.dumps(build_description(kind)))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


# As in an export, a batch's "vectors" are row indices.
VECTORS = WordVectors([""] * 400, np.arange(400))
VOCABULARIES = {kind: SubwordVocabulary(VECTORS, build_description(kind)) for kind in KINDS}
TOKENIZERS = {kind: load_tokenizer(kind) for kind in KINDS}


def encode_pair(kind, question, context, config=CONFIG):
    """Return the ids that the encoder gets, in the order of their positions."""
    batcher = build_batcher(Corpus.from_pairs([(question, context)]), VOCABULARIES[kind], config)
    batch = batcher.build_batch([QuestionWindow(0, 0, 10_000)])
    return (batch["vectors"][0][batch["positions"][0].argsort()] - 1).tolist()


def score_by_token_index(kind, pairs):
    """Score with a network whose logits are each token's index in its window."""

    def forward(batch):
        row_count, length = batch["roles"].shape
        return np.broadcast_to(np.arange(length), (row_count, 2, length))

    return SlidingWindowScorer(forward, VOCABULARIES[kind], CONFIG, 4, 1).score(pairs)


@pytest.mark.parametrize("kind", KINDS)
def test_encoder_ids_match_tokenizer_output(kind):
    pairs = [(example.question, example.context) for example in DEV[::10]]
    for pair in [*pairs, (" Who didn't?", "He  didn't (1876).\n\nCafe\u0301 ½ 東京 co\u00adop ")]:
        assert encode_pair(kind, *pair) == TOKENIZERS[kind].encode(pair).ids


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_a_text_stay_text(kind):
    text = "a </s> [SEP]<s> <unk>"
    special_ids = [id_ for id_ in encode_pair(kind, text, text) if id_ < len(SPECIAL_TOKENS)]
    assert special_ids == ([0, 3, 3] if kind == "word_piece" else [0, 1, 1, 1])


def test_stored_config_without_the_key_encodes_each_word_alone():
    stored = {name: value for name, value in asdict(CONFIG).items() if name != "tokenization"}
    ids = encode_pair("byte_level", "a", "(1876).", Config.restore(stored, "reader.json"))
    assert ids == TOKENIZERS["byte_level"].encode((" a", " ( 1876 ) .")).ids


def test_unknown_tokenization_is_rejected():
    with pytest.raises(QaError, match=r"reader\.json: .*`tokenization` must be one of .*'bytes'"):
        Config.restore({"tokenization": "bytes"}, "reader.json")


@pytest.mark.parametrize(
    ("kind", "context", "starts", "ends"),
    [
        # a Ġdidn 't Ġ( 18 76 ).
        ("byte_level", "a didn't (1876).", [0, 1, 1, 3, 4, 6, 6], [0, 1, 2, 3, 5, 6, 6]),
        # a Ġ Ċ, 2 bytes, Ġ, 3 bytes of U+FFFD, b
        ("byte_level", "a \né \ud800b", [0, 3, 9], [0, 4, 9]),
        # ▁a ▁didn ' t ▁ ( 18 76 ).
        ("unigram", "a didn't (1876).", [0, 1, 1, 5, 6, 8, 8], [0, 1, 3, 5, 7, 8, 8]),
        # ▁ <unk> ▁ <unk> a ▁ f i é
        ("unigram", "東京 ☃a ﬁe\u0301", [1, 1, 3, 4, 6], [1, 1, 3, 4, 8]),
        # <unk> <unk> <unk> , a didn ' t
        (
            "word_piece",
            "東京a☃a, Á didn't",
            [0, 1, 2, 2, 2, 3, 4, 5, 5],
            [0, 1, 2, 2, 2, 3, 4, 5, 7],
        ),
        # The normalizer deletes U+FFFD, so that word has a neighbor's logits, minus 30.
        ("word_piece", "a \ufffd b", [0, -29, 1], [0, -30, 1]),
        ("word_piece", "\ufffd", [-30], [-30]),
    ],
)
def test_word_has_the_logits_of_its_first_and_last_subword(kind, context, starts, ends):
    _, scores = score_by_token_index(kind, [("a", "☃ b \n"), ("a", context)])
    assert scores.logits.tolist() == [starts, ends]


TEXTS = st.text(st.characters(codec=None)) | st.text("a'n).# \n\u0301\u00ad\ud800\ufffd東☃ﬁ▁Ġ")


@pytest.mark.parametrize("kind", KINDS)
@given(question=TEXTS, context=TEXTS)
def test_any_text_has_logits_for_every_word_in_any_batch(kind, question, context):
    (scores,) = score_by_token_index(kind, [(question, context)])
    offsets = tokenize(context)[1]
    np.testing.assert_equal(scores.offsets, offsets if tokenize(question)[0] else offsets[:0])
    assert scores.logits.shape == (2, len(scores.offsets))
    pairs = [(context, question), (question, context), ("a", "b")]
    np.testing.assert_equal(score_by_token_index(kind, pairs)[1].logits, scores.logits)


def test_subword_has_the_features_of_the_word_with_its_first_character():
    corpus = Corpus.from_pairs([("did 1876 .", "a didn't 1876).")])
    batch = build_batcher(corpus, VOCABULARIES["unigram"], CONFIG).build_batch(
        [QuestionWindow(0, 0, 8)]
    )
    # ▁a ▁didn ' t ▁ 18 76 ).
    assert batch["features"][0, :8, 0].tolist() == [0, 1, 0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("answer", "expected"), [("1876", [4, 5]), ("(1876)", [3, 6]), ("n't", [1, 2]), (".", [6, 6])]
)
def test_labels_and_teacher_logits_are_moved_to_subwords(answer, expected):
    context = "a didn't (1876)."  # a Ġdidn 't Ġ( 18 76 ).
    reference = ReferenceAnswer(answer, context.index(answer))
    example = Example(id="0", title="", context=context, question="a", answers=(reference,))
    corpus = Corpus.from_archive(Corpus.from_pairs([("a", context)]).to_archive())
    config = replace(CONFIG, batch_size=1)
    teacher_logits = [np.tile(np.arange(7, dtype=np.float32), (2, 1))]
    sampler = TrainingBatchSampler(
        [example], corpus, VOCABULARIES["byte_level"], config, teacher_logits
    )
    _, labels, _ = sampler.get_batch(0)
    assert labels["spans"].tolist() == [expected]
    assert labels[TEACHER_LOGITS].tolist() == [[[0, 2, -28, 3, 4, -26, 6], [0, 1, 2, 3, -26, 4, 6]]]
