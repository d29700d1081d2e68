"""A user's own model, loss and attention layer, named by flag or registered from Python."""

import sys
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np
import pytest

from qa_keras import Config, ConfigError, MissingDependencyError, Reader
from qa_keras.config import ATTENTION_LAYERS, LOSSES, MODELS
from qa_keras.losses import CrossEntropy, build_loss, register_loss
from qa_keras.models import Bidaf, build_model, register_attention, register_model
from qa_keras.models.layers import DotProductAttention
from tests.helpers import TINY, TRAIN, make_tiny_flags
from tests.models.batches import build_sampler

MODULE_SOURCE = """
import keras
from keras import ops

from qa_keras.losses.span_loss import SpanLoss, negative_log_likelihood, start_and_end
from qa_keras.models import SpanModel, Transformer
from qa_keras.models.layers import DotProductAttention, TokenScorer, stack_span_logits


class Focal(SpanLoss):
    def span_terms(self, spans, outputs):
        losses = negative_log_likelihood(spans, outputs)
        return start_and_end(ops.square(1 - ops.exp(-losses)) * losses)


class ScaledAttention(DotProductAttention):
    def call(self, context, question, context_mask, question_mask):
        return super().call(context / 2, question, context_mask, question_mask)


class Net(SpanModel):
    def __init__(self, config, **kwargs):
        super().__init__(config, **kwargs)
        self.attention = self.build_attention("dot_product")
        self.heads = [TokenScorer(name="start"), TokenScorer(name="end")]

    def read(self, batch, training):
        context, question, context_mask, question_mask, _ = self.encode(batch, training)
        attended, weights = self.attention(context, question, context_mask, question_mask)
        logits = [head([context, context * attended]) for head in self.heads]
        return stack_span_logits(*logits, context_mask), weights


class BiasedHead(Transformer):
    def __init__(self, config, **kwargs):
        super().__init__(config, **kwargs)
        self.span_head = keras.layers.Dense(2, dtype="float32", name="head")
"""
SMALL_SETTINGS = {"hidden_size": 4, "embedding_size": 4}
ASK_FLAGS = ["--mode=ask", "--train_dir=run", "--question=Who?", "--context=Bell did."]


@pytest.fixture(autouse=True)
def user_module(tmp_path, monkeypatch):
    (tmp_path / "my_module.py").write_text(MODULE_SOURCE, encoding="utf-8")
    for registry in (MODELS, LOSSES, ATTENTION_LAYERS):
        monkeypatch.setattr(registry, "registered_classes", {})
    yield
    sys.modules.pop("my_module", None)


def test_saved_reader_needs_explicit_import_of_custom_model(cli, monkeypatch, tmp_path):
    classes = ["--model=my_module:Net", "--attention=my_module:ScaledAttention"]
    training = cli(*TINY, *classes, "--loss=my_module:Focal", "--max_steps=2", "--train_dir=run")
    assert training.json["steps"] == 2
    del sys.modules["my_module"]
    monkeypatch.syspath_prepend(tmp_path)  # It could be imported, but must not be.
    with pytest.raises(MissingDependencyError, match=r"my_module:Net.*import my_module"):
        Reader.load("run")
    assert "--import_module=my_module" in cli(*ASK_FLAGS).error
    assert "my_module:Net" in cli("--sample", "--init_from=run", "--train_dir=tuned").error
    assert "my_module" not in sys.modules
    assert cli(*ASK_FLAGS, "--import_module=my_module").status == 0


def test_custom_transformer_trains_from_encoder_and_answers_without_custom_loss(cli):
    Path("my_loss.py").write_text(MODULE_SOURCE, encoding="utf-8")
    classes = ["--model=my_module:BiasedHead", "--loss=my_loss:Focal"]
    training = cli(*make_tiny_flags("transformer"), *classes, "--max_steps=2", "--train_dir=run")
    assert training.json["steps"] == 2
    del sys.modules["my_loss"]
    reader = Reader.load("run")
    assert reader.answer("Who?", "Bell did.").text
    assert "transformer/head/bias" in [weight.path for weight in reader.scorer.model.weights]
    export = cli("--mode=export", "--train_dir=run", "--export_format=compact", "--export_path=x")
    assert "needs a built-in model" in export.error


@pytest.mark.parametrize(
    ("setting", "class_name"), [("model", "Net"), ("attention", "ScaledAttention")]
)
def test_keras_file_needs_explicit_import(setting, class_name):
    settings = SMALL_SETTINGS | {setting: f"my_module:{class_name}"}
    model = build_model(Config.from_experiment("baseline", **settings))
    model.save("model.keras")
    loaded = keras.saving.load_model("model.keras")
    assert (type(loaded), type(loaded.attention)) == (type(model), type(model.attention))
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
    del sys.modules["my_module"]
    with pytest.raises(MissingDependencyError, match=f"`{setting}=my_module:{class_name}`"):
        keras.saving.load_model("model.keras")


def test_keras_file_needs_custom_loss_only_for_training():
    config = Config.from_experiment("baseline", loss="my_module:Focal", **SMALL_SETTINGS)
    model = build_model(config)
    model.compile()
    model.save("model.keras")
    assert type(keras.saving.load_model("model.keras").loss) is type(model.loss)
    del sys.modules["my_module"]
    loaded = keras.saving.load_model("model.keras")
    inputs, spans, _ = build_sampler(config, TRAIN[:2]).get_batch(0)
    np.testing.assert_equal(*(m(inputs)["span_logits"].numpy() for m in (loaded, model)))
    with pytest.raises(MissingDependencyError, match="`loss=my_module:Focal`"):
        loaded.evaluate(inputs, spans, verbose=0)


def test_registered_names_select_classes():
    class LocalLoss(CrossEntropy): ...

    class LocalModel(Bidaf): ...

    class LocalAttention(DotProductAttention): ...

    register_loss("local", LocalLoss)
    register_model("local", LocalModel)
    register_attention("local", LocalAttention)
    config = Config(model="local", loss="local", attention="local", flow_size=3, **SMALL_SETTINGS)
    model = build_model(config)
    assert (type(model), type(model.attention)) == (LocalModel, LocalAttention)
    assert type(build_loss(config)) is LocalLoss
    assert (config.model, config.family) == (f"{__name__}:LocalModel", "bidaf")


def test_stored_config_restores_without_custom_code():
    config = Config.from_experiment("transformer", model="my_module:BiasedHead")
    del sys.modules["my_module"]
    assert Config.restore(asdict(config), "reader.json").is_transformer
    assert "my_module" not in sys.modules


def test_flagfile_imports_modules():
    Path("own.flags").write_text("--import_module=my_module\n", encoding="utf-8")
    search_path = list(sys.path)
    Config.from_experiment("own.flags")
    assert "my_module" in sys.modules
    assert sys.path == search_path


@pytest.mark.parametrize(
    ("setting", "value", "error_class"),
    [
        ("loss", "focal", ConfigError),
        ("loss", "my_module.py", ConfigError),
        ("loss", "my_module:Absent", ConfigError),
        ("loss", "my_module:Net", ConfigError),
        ("loss", "absent_module:Focal", MissingDependencyError),
        ("model", "my_module:Focal", ConfigError),
        ("attention", "my_module:Focal", ConfigError),
    ],
)
def test_invalid_class_name_is_rejected(setting, value, error_class):
    with pytest.raises(error_class, match=f"`{setting}"):
        build_model(
            Config.from_experiment("baseline", **SMALL_SETTINGS, **{setting: value})
        ).compile()


@pytest.mark.parametrize(("name", "loss_class"), [("smudged", CrossEntropy), ("own", Bidaf)])
def test_register_rejects_built_in_name_and_wrong_base_class(name, loss_class):
    with pytest.raises(ConfigError, match=name):
        register_loss(name, loss_class)
