"""Sample data, tiny models and command runners that tests share."""

import json
import stat
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

from qa_keras.cli.options import Options
from qa_keras.datasets.loading import load_examples
from qa_keras.resources import SAMPLE_DIR
from qa_keras.storage.run_directory import RunDirectory
from qa_keras.text.tokenization import tokenize
from qa_keras.text.vocabulary import Vocabulary
from qa_keras.text.word_vectors import WordVectors
from qa_keras.training.data import TrainingData
from qa_keras.utils.archives import read_archive

ROOT = Path(__file__).parent.parent
MAIN = [sys.executable, str(ROOT / "main.py")]
TRAIN_PATH, DEV_PATH = SAMPLE_DIR / "train.json", SAMPLE_DIR / "dev.json"
TRAIN, DEV = load_examples(TRAIN_PATH), load_examples(DEV_PATH)
FIXTURES = ROOT / "tests" / "fixtures"
COMPACT_PATH = FIXTURES / "compact_1" / "reader.npz"
COMPACT_ENCODER_PATH = FIXTURES / "compact_1" / "encoder"
SAVED_READER_PATH = FIXTURES / "format_1" / "baseline"
TINY = ["--sample", "--hidden_size=8"]
# Has a vector in `write_vectors`, but occurs nowhere in the sample.
UNSEEN_WORD = "quokka"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The single error line of a failed command."""
        assert self.status == 1
        assert self.out == ""
        assert "Traceback" not in self.err
        (line,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.err.endswith(line + "\n")
        return line


def run_process(command, **kwargs):
    process = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, **kwargs
    )
    return Result(process.returncode, process.stdout, process.stderr)


def get_file_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def make_tiny_config(experiment, *flags):
    return Options.parse([*TINY, f"--experiment={experiment}", *flags]).build_config()


def write_vectors(path, size=6, seed=0):
    words = {word.lower() for e in TRAIN for word in tokenize(f"{e.context} {e.question}")[0]}
    rng = np.random.default_rng(seed)
    lines = [
        " ".join([w, *map(str, rng.normal(size=size).round(3))])
        for w in [*sorted(words), UNSEEN_WORD]
    ]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_json_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Path(path)


def to_flat_records(examples):
    """Return `examples` as Hugging Face's flat records."""
    return [
        {
            "id": e.id,
            "title": e.title,
            "context": e.context,
            "question": e.question,
            "answers": {
                "text": [answer.text for answer in e.answers],
                "answer_start": [answer.start for answer in e.answers],
            },
        }
        for e in examples
    ]


def randomize_weights(layer, seed=0, scale=0.4):
    """Overwrite every weight. Biases start at zero, which would hide leaks from padding."""
    rng = np.random.default_rng(seed)
    for weight in layer.weights:
        weight.assign(rng.normal(scale=scale, size=weight.shape).astype("float32"))
    return [weight.numpy() for weight in layer.weights]


def softmax(values, axis=-1):
    exponentials = np.exp(values - values.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def assert_same_run(first, second):
    """Assert that the weights, optimizer state, step and best checkpoint are bit-identical."""
    checkpoints = [RunDirectory(Path(run)).read_latest_checkpoint() for run in (first, second)]
    np.testing.assert_equal(*(c.variables for c in checkpoints))
    np.testing.assert_equal(*((c.progress.step, c.progress.smoothed_loss) for c in checkpoints))
    np.testing.assert_equal(
        *(read_archive(Path(run) / "best_checkpoint" / "weights.npz") for run in (first, second))
    )


def write_encoder(directory, model_type="bert", **changes):
    """Write a tiny random encoder in the hub's layout, and return its tensors."""
    words = {w for e in TRAIN[::4] for w in tokenize(f"{e.context} {e.question}".lower())[0]}
    letters = sorted(set("".join(words)) | set("abcdefghijklmnopqrstuvwxyz"))
    common_words = sorted(word for word in words if 1 < len(word) < 7 and word.isalpha())
    subwords = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *letters,
        *(f"##{c}" for c in letters),
        *common_words,
    ]
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 4,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {subword: index for index, subword in enumerate(subwords)},
        },
    }
    size, feed_forward_size, positions = 16, 24, 512
    settings = {
        "model_type": model_type,
        "hidden_size": size,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": feed_forward_size,
        "layer_norm_eps": 1e-5,
        "pad_token_id": 0,
    }
    shapes = {
        "embeddings.word_embeddings.weight": (len(subwords), size),
        "embeddings.position_embeddings.weight": (positions, size),
        "embeddings.token_type_embeddings.weight": (2 if model_type == "bert" else 1, size),
    }
    layer_shapes = {"embeddings.LayerNorm": (size,)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            layer_shapes[f"{layer}.attention.{name}"] = (size, size)
        layer_shapes[f"{layer}.attention.output.LayerNorm"] = layer_shapes[
            f"{layer}.output.LayerNorm"
        ] = (size,)
        layer_shapes[f"{layer}.intermediate.dense"], layer_shapes[f"{layer}.output.dense"] = (
            (feed_forward_size, size),
            (size, feed_forward_size),
        )
    for name, shape in layer_shapes.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    tensors = {
        name: rng.normal(name.endswith("Norm.weight"), 0.3, shape).astype("float32")
        for name, shape in shapes.items()
    }
    directory.mkdir(exist_ok=True)
    (directory / "config.json").write_text(json.dumps(settings | changes))
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(
        {f"{model_type}.{name}": t for name, t in tensors.items()}, directory / "model.safetensors"
    )
    return tensors


def make_tiny_flags(experiment, directory=Path("encoder")):
    """Return the flags of a tiny run of `experiment` on the sample, which needs no network."""
    if experiment not in ("transformer", "ready"):
        return [*TINY, f"--experiment={experiment}"]
    write_encoder(directory)
    return ["--sample", f"--experiment={experiment}", f"--encoder={directory}"]


def prepare_training_data(config, examples, cache_dir, vocabulary=None):
    vocabulary = vocabulary or Vocabulary(WordVectors.empty(config.embedding_size))
    return TrainingData.prepare(examples, examples, vocabulary, config, cache_dir)


def take_step(train_step, data, step, learning_rate):
    shards = data.batches.get_shards(
        step, False, train_step.local_shard_indices, train_step.shard_count
    )
    return train_step.run_step(shards, learning_rate)
