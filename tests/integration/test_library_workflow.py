"""The documented Python workflow, with `fit` and with `train`, for each neural model family."""

from pathlib import Path

import keras
import pytest

import qa_keras
from qa_keras.losses import Elementwise
from qa_keras.models import build_model
from tests.helpers import TRAIN_PATH, write_encoder, write_vectors


@pytest.mark.parametrize("experiment", ["baseline", "full_bidaff", "chunked", "transformer"])
def test_model_fits_saves_reloads_answers_and_trains(experiment):
    if experiment == "transformer":
        write_encoder(Path("encoder"))
        glove_path, overrides = None, {"encoder": "encoder", "narrow_after": 1}
    else:
        glove_path = write_vectors(Path("glove.txt"), size=6)
        overrides = {"hidden_size": 4, "embedding_size": 6}
    config = qa_keras.Config.from_experiment(experiment, batch_size=8, max_steps=1, **overrides)
    examples = qa_keras.load_examples(TRAIN_PATH)[:16]
    pairs = [(example.question, example.context) for example in examples[:4]]

    vocabulary = qa_keras.build_vocabulary(config, examples, glove_path=glove_path)
    model = build_model(config)
    model.compile(optimizer="adam", loss=Elementwise())
    dataset = qa_keras.build_dataset(config, examples, vocabulary)
    history = model.fit(dataset, epochs=1, callbacks=[keras.callbacks.TerminateOnNaN()], verbose=0)
    assert 0 < history.history["loss"][0] < 100
    assert int(model.optimizer.iterations) == 2
    model.save("model.keras")
    reader = qa_keras.Reader.from_model(keras.saving.load_model("model.keras"), vocabulary)
    expected_answers = qa_keras.Reader.from_model(model, vocabulary).answer_all(pairs)
    assert reader.answer_all(pairs) == expected_answers

    callbacks = [history := keras.callbacks.History()]
    result = qa_keras.train(
        config, examples, output_directory="run", glove_path=glove_path, callbacks=callbacks
    )
    metrics = qa_keras.evaluate(result.reader, qa_keras.load_examples("run/dev.json"))
    assert metrics == {"exact_match": result.exact_match, "f1": result.f1}
    assert history.history["val_f1"] == [pytest.approx(result.f1)]
