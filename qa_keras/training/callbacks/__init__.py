"""The Keras callbacks of a training run. Those exported here also work under `Model.fit`."""

from qa_keras.training.callbacks.budget import BudgetCallback
from qa_keras.training.callbacks.validation import ValidationCallback

__all__ = ["BudgetCallback", "ValidationCallback"]
