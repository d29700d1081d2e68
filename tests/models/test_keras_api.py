"""The models and the layers work with stock Keras."""

import functools
import random
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pytest

from qa_keras import Config, ConfigError
from qa_keras.arrays import MASKED_LOGIT
from qa_keras.encoders.checkpoint import read_encoder
from qa_keras.losses import Elementwise
from qa_keras.losses.distillation import compute_kl_divergence
from qa_keras.models import build_model, layers
from qa_keras.models.outputs import get_span_output
from qa_keras.models.tracing import trace_function
from tests.helpers import ROOT, TRAIN, randomize_weights, run_process
from tests.models.batches import ENCODER_DIRECTORY, build_sampler, build_step_dataset

WORD_SETTINGS = {"hidden_size": 4, "embedding_size": 4, "learned_words": 50, "batch_size": 4}
CONFIGS = {
    "baseline": Config(**WORD_SETTINGS, optimizer="adadelta"),
    "bidaf": Config(**WORD_SETTINGS, model="bidaf", char_filters=3, optimizer="muon"),
    "chunked": Config(**WORD_SETTINGS, model="chunked", decoder_size=4, loss="smudged"),
    "transformer": Config(
        model="transformer",
        encoder=str(ENCODER_DIRECTORY),
        context_len=400,
        batch_size=4,
        narrow_after=1,
        layer_decay=0.5,
        weight_decay=0.1,
    ),
}


class TrainedModel(NamedTuple):
    model: keras.Model
    sampler: object
    dataset: object
    history: dict
    directory: Path


def train_with_callbacks(config, directory):
    model = build_model(config)
    vocabulary = read_encoder(config).vocabulary if config.is_transformer else None
    sampler = build_sampler(model.config, TRAIN[::8], vocabulary)
    dataset = build_step_dataset(model.config, sampler, 3)
    never_improves = {"monitor": "loss", "min_delta": 1e9}
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, **never_improves),
        keras.callbacks.EarlyStopping(patience=1, **never_improves),
        keras.callbacks.ModelCheckpoint(directory / "checkpoint.keras"),
        keras.callbacks.TensorBoard(directory / "logs", write_graph=False),
    ]
    model.compile()
    history = model.fit(dataset, epochs=9, callbacks=callbacks, shuffle=False, verbose=0).history
    model.save(directory / "model.keras")
    return TrainedModel(model, sampler, dataset, history, directory)


@pytest.fixture(scope="module")
def get_trained(tmp_path_factory):
    """A function that trains each model on first use, since a test worker may need only one."""
    return functools.cache(
        lambda name: train_with_callbacks(CONFIGS[name], tmp_path_factory.mktemp(name))
    )


@pytest.fixture(params=CONFIGS)
def trained(request, get_trained):
    return get_trained(request.param)


def test_stock_callbacks_control_fit(trained):
    optimizer = trained.model.optimizer
    assert len(trained.history["loss"]) == 2
    assert int(optimizer.iterations) == 6
    assert float(optimizer.learning_rate) == pytest.approx(trained.model.config.learning_rate / 2)
    assert zipfile.is_zipfile(trained.directory / "checkpoint.keras")
    assert list((trained.directory / "logs" / "train").glob("events.*"))


def test_predict_pads_batches_of_different_lengths(trained):
    logits = trained.model.predict(trained.dataset, verbose=0)["span_logits"]
    batches = [trained.sampler.get_batch(step).inputs for step in range(3)]
    forward = trace_function(trained.model, trained.model.config)
    rows = [row for batch in batches for row in get_span_output(forward(batch)).numpy()]
    assert len({row.shape for row in rows}) > 1
    for actual, expected in zip(logits, rows, strict=True):
        np.testing.assert_allclose(actual[:, : expected.shape[1]], expected, atol=1e-4)
        assert (actual[:, expected.shape[1] :] == MASKED_LOGIT).all()


def test_evaluate_and_predict_accept_one_batch_dict(trained):
    inputs, spans, _ = trained.sampler.get_batch(0)
    outputs = trained.model.predict(inputs, verbose=0)
    expected = float(trained.model.compute_loss(inputs, spans, outputs))
    assert trained.model.evaluate(inputs, spans, verbose=0) == pytest.approx(expected, rel=1e-4)


def test_summary_shows_every_output_shape(trained):
    lines = []
    trained.model.summary(print_fn=lambda text, **_: lines.append(text))
    assert "(None, None" in lines[0]
    assert "?" not in lines[0]


def test_clone_has_same_architecture_and_new_weights(trained):
    clone = keras.models.clone_model(trained.model)
    assert type(clone) is type(trained.model)
    assert [(w.path, w.shape) for w in clone.weights] == [
        (w.path, w.shape) for w in trained.model.weights
    ]
    for weight, original in zip(clone.weights, trained.model.weights, strict=True):
        if weight.name == "kernel":
            assert weight.numpy().any()
            assert not np.array_equal(weight, original)


def test_keras_files_load_with_optimizer_in_new_process(get_trained):
    program = (
        "import sys, keras, numpy, qa_keras.models\n"
        "for path in sys.argv[1:]:\n"
        "    model = keras.saving.load_model(path + '/model.keras')\n"
        "    variables = model.weights + model.optimizer.variables\n"
        "    configs = repr([model.optimizer.get_config(), model.loss.get_config()])\n"
        "    numpy.savez(path + '/loaded', configs=configs, **{v.path: v for v in variables})"
    )
    directories = [trained.directory for trained in map(get_trained, CONFIGS)]
    result = run_process([sys.executable, "-c", program, *directories], cwd=ROOT)
    assert result.status == 0, result.err
    for model, *_, directory in map(get_trained, CONFIGS):
        expected = {v.path: v.numpy() for v in model.weights + model.optimizer.variables}
        expected["configs"] = repr([model.optimizer.get_config(), model.loss.get_config()])
        with np.load(directory / "loaded.npz") as loaded:
            np.testing.assert_equal(dict(loaded), expected)


def test_keras_file_has_no_local_path(get_trained):
    with zipfile.ZipFile(get_trained("transformer").directory / "model.keras") as archive:
        assert ENCODER_DIRECTORY.parent.name not in archive.read("config.json").decode()


def test_objective_combines_span_distillation_and_auxiliary_losses(get_trained):
    model, sampler, *_ = get_trained("transformer")
    inputs, spans, _ = sampler.get_batch(0)
    outputs = model(inputs)
    teacher_logits = outputs["span_logits"] / 2

    def compute_expected_loss(logits):
        divergence = compute_kl_divergence(teacher_logits, logits, temperature=2.0)
        return 0.2 * model.loss.call(spans, logits) + 0.8 * divergence

    terms = model.compute_loss_terms({"spans": spans, "teacher_logits": teacher_logits}, outputs)
    auxiliary_loss = 0.5 * compute_expected_loss(outputs["auxiliary_logits"][:, 0])
    expected = compute_expected_loss(outputs["span_logits"]) + auxiliary_loss
    np.testing.assert_allclose(terms["loss"], expected, rtol=1e-4)
    assert terms.keys() == {"loss", "loss_start", "loss_end", "loss_teacher", "loss_narrowing"}


def test_fit_sums_gradients_of_repeated_embedding_indices():
    config = Config(**WORD_SETTINGS, char_filters=3)
    model, (inputs, spans, _) = build_model(config), build_sampler(config, TRAIN[:4]).get_batch(0)
    model.compile(keras.optimizers.Adam(0.01), Elementwise(), jit_compile="auto")
    embeddings = model.embedder.character_cnn.embedding.embeddings
    initial = embeddings.numpy()
    model.fit(inputs, spans, verbose=0, shuffle=False)
    # Adam's first step equals its learning rate, unless it squares the rows separately.
    assert np.abs(embeddings.numpy() - initial).max() == pytest.approx(0.01, rel=0.01)
    assert model.jit_compile is False


def test_stock_loss_and_metric_receive_spans_and_logits():
    config = CONFIGS["baseline"]
    model, (inputs, spans, _) = build_model(config), build_sampler(config, TRAIN[:4]).get_batch(0)
    model.compile(
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalCrossentropy("mean", from_logits=True)],
    )
    results = model.evaluate(inputs, spans, verbose=0, return_dict=True)
    assert results["loss"] == pytest.approx(2 * results["mean"], rel=1e-4)


def test_build_model_is_seeded_and_independent_of_global_state():
    expected = build_model(CONFIGS["baseline"]).get_weights()
    random.random()
    state, policy = random.getstate(), keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = build_model(CONFIGS["baseline"])
    finally:
        keras.config.set_dtype_policy(policy)
    np.testing.assert_equal(model.get_weights(), expected)
    assert {layer.compute_dtype for layer in model.layers} == {"float32"}
    assert random.getstate() == state


def test_build_model_starts_from_pretrained_encoder():
    weights = {weight.path: weight for weight in build_model(CONFIGS["transformer"]).weights}
    for path, expected in read_encoder(CONFIGS["transformer"]).weights.items():
        np.testing.assert_equal(weights[path].numpy(), expected)


def test_build_model_rejects_ngram_matcher():
    with pytest.raises(ConfigError, match="`model=ngram`"):
        build_model(Config(model="ngram"))


def test_layers_work_in_functional_model_with_unknown_lengths():
    context, question = keras.Input((None, 4)), keras.Input((None, 4))
    context_mask, question_mask = (keras.Input((None,), dtype="bool") for _ in range(2))
    categories, characters = keras.Input((), dtype="int32"), keras.Input((6,), dtype="int32")
    masks = context_mask, question_mask
    encoder = layers.RnnStack("lstm", 2, depth=1, dropout=0.1)
    encoded = encoder(layers.Highway()(context), context_mask), encoder(question, question_mask)
    flow, _ = layers.BidirectionalAttention()(*encoded, *masks)
    attended, _ = layers.DotProductAttention()(*encoded, *masks)
    attended = layers.AdditiveSelfAttention(3)(attended, context_mask)
    attended = layers.EncoderLayer(4, 2, 6)(attended, context_mask)
    features = layers.QuestionFeatures(5)(flow, context[:, :, :3] ** 2, categories)
    scores = [layers.TokenScorer(0.1)([attended, features]) for _ in range(2)]
    outputs = [
        layers.stack_span_logits(*scores, context_mask),
        layers.Decoder(3, window_length=8)(flow, context_mask),
        layers.TokenPruning()(attended),
        layers.CharacterCnn(2, 3, 2)(characters),
    ]
    model = keras.Model([context, question, *masks, categories, characters], outputs)
    randomize_weights(model)
    model.save("functional.keras")
    loaded, rng = keras.saving.load_model("functional.keras"), np.random.default_rng(0)
    for length in (3, 7):
        sequences = [rng.normal(size=(2, n, 4)).astype("float32") for n in (length, 2)]
        inputs = [*sequences, np.ones((2, length), bool), np.ones((2, 2), bool)]
        inputs += [np.array([0, 1]), rng.integers(256, size=(2, 6))]
        expected = model(inputs)
        assert expected[0].shape == (2, 2, length)
        for actual, expected_output in zip(loaded(inputs), expected, strict=True):
            np.testing.assert_allclose(actual, expected_output, atol=1e-6)


@pytest.mark.parametrize("name", ["bidaf", "transformer"])
def test_embedders_work_in_functional_model(get_trained, name):
    model, sampler, dataset, *_ = get_trained(name)
    inputs = {
        key: keras.Input(batch_shape=tuple(spec.shape), dtype=spec.dtype.name, name=key)
        for key, spec in dataset.element_spec[0].items()
    }
    embedder = type(model.embedder).from_config(model.embedder.get_config())
    functional = keras.Model(inputs, embedder(inputs))
    embedder.set_weights(model.embedder.get_weights())
    batch = sampler.get_batch(0).inputs
    np.testing.assert_allclose(functional(batch)[0], model.embedder(batch)[0], atol=1e-6)
