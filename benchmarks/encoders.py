"""Compare each type of encoder's hidden states with the transformers library's."""

import numpy as np

from benchmarks.harness import BenchmarkOptions, print_table, run_in_subprocess
from qa_keras.arrays import Floats
from qa_keras.config import Config

ENCODERS = (
    Config.encoder,
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)
PAIRS = [
    ("Who patented it?", "Alexander Graham Bell patented the telephone in 1876, in Boston."),
    ("Which unpronounceable volcano erupted?", "Eyjafjallajökull did."),
]


def _compute_actual_states(encoder: str) -> list[Floats]:
    """Encode all pairs with qa-keras, in one padded batch."""
    from qa_keras.encoders.checkpoint import read_encoder
    from qa_keras.models import build_model
    from qa_keras.preprocessing.batcher import QuestionWindow
    from qa_keras.preprocessing.model_families import build_batcher
    from qa_keras.storage.saved_reader import assign_weights_by_path, get_weights_by_path
    from qa_keras.text.corpus import Corpus

    checkpoint = read_encoder(Config(model="transformer", encoder=encoder, context_len=128))
    model = build_model(checkpoint.config)
    assign_weights_by_path(
        model.weights, get_weights_by_path(model.weights) | checkpoint.weights, checkpoint.source
    )
    batcher = build_batcher(Corpus.from_pairs(PAIRS), checkpoint.vocabulary, checkpoint.config)
    batch = batcher.build_batch([QuestionWindow(index, 0, 128) for index in range(len(PAIRS))])
    rows = zip(
        model.compute_hidden_states(batch).numpy(), batch["positions"], batch["roles"], strict=True
    )
    return [states[positions[roles > 0].argsort()] for states, positions, roles in rows]


def _compute_expected_states(encoder: str) -> list[Floats]:
    """Encode each pair separately, with the tokenizer and the model of transformers."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModel.from_pretrained(encoder).eval()
    outputs = (model(**tokenizer(*pair, return_tensors="pt")) for pair in PAIRS)
    return [output.last_hidden_state[0].detach().numpy() for output in outputs]


def _compare_states(encoder: str) -> list[str]:
    actual = np.concatenate(run_in_subprocess(_compute_actual_states, encoder))
    expected = np.concatenate(run_in_subprocess(_compute_expected_states, encoder))
    difference = np.abs(actual - expected).max()
    return [f"`{encoder}`", f"{difference:.1e}", f"{np.abs(expected).max():.1f}"]


def run_benchmark(options: BenchmarkOptions) -> None:
    """Print the largest difference for each encoder.

    Args:
        options: Unused.
    """
    print_table(["Encoder", "Largest difference", "Largest value"], map(_compare_states, ENCODERS))
