"""The return value of `qa_keras.train`."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

from qa_keras.reader import Reader
from qa_keras.storage.run_directory import RunDirectory
from qa_keras.utils.files import wrap_format_errors


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of a run. Every worker gets the same values.

    Attributes:
        output_directory: The absolute path of the run directory.
        exact_match: The best checkpoint's exact match on all validation examples, from 0 to 100.
        f1: Its F1 on them, from 0 to 100.
        best_step: The step of the best checkpoint.
        steps: Number of steps, including those before any resume.
        examples: Number of examples in those steps.
        minutes: Time spent in those steps.
        parameters: Number of model parameters.
    """

    output_directory: Path
    exact_match: float
    f1: float
    best_step: int
    steps: int
    examples: int
    minutes: float
    parameters: int

    @classmethod
    def read(cls, directory: RunDirectory) -> Self:
        """Read the result of a finished run.

        Args:
            directory: The run's directory.

        Returns:
            The content of its result.json.

        Raises:
            FileFormatError: If that file is damaged.
        """
        with wrap_format_errors(directory.result_path):
            values = directory.read_result() or {}
            return cls(directory.path.absolute(), *(values[name] for name in RESULT_KEYS))

    @cached_property
    def reader(self) -> Reader:
        """The best checkpoint, which is loaded from `output_directory` on first use."""
        return Reader.load(self.output_directory)

    def to_dict(self) -> dict[str, float]:
        """Return the metrics and counters, as result.json stores them."""
        return {name: getattr(self, name) for name in RESULT_KEYS}


RESULT_KEYS = tuple(field.name for field in fields(TrainingResult))[1:]
