"""Full BiDAF as qa-keras implements it."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.workload import Workload
from qa_keras import Answer, Reader
from qa_keras.utils.hardware import configure_process


class QaKerasBidaf:
    """The `Implementation` that uses the training step and the reader of qa-keras."""

    def __init__(self, workload: Workload, mixed_precision: bool = False) -> None:
        configure_process(mixed_precision)
        from qa_keras.backends.keras_scorer import KerasScorer
        from qa_keras.models import build_model
        from qa_keras.models.tracing import can_use_bfloat16
        from qa_keras.training.distribution import DistributionContext, WorkerInfo
        from qa_keras.training.train_step import DistributedTrainStep

        config = replace(workload.config, mixed_precision=mixed_precision)
        self._batches, self._train_step = (
            workload.build_sampler(),
            DistributedTrainStep(config, DistributionContext(WorkerInfo())),
        )
        scorer = KerasScorer(
            build_model(config, mixed_precision and can_use_bfloat16()), workload.vocabulary, config
        )
        self._reader = Reader(scorer, config)
        self.parameter_count = int(self._train_step.model.count_params())

    def train(self, step: int) -> None:
        """See `Implementation.train`."""
        train_step = self._train_step
        shards = self._batches.get_shards(
            step, False, train_step.local_shard_indices, train_step.shard_count
        )
        train_step.run_step(shards, self._reader.config.learning_rate)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Answer]:
        """See `Implementation.predict`."""
        return self._reader.answer_all(pairs)
