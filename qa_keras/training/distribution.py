"""The devices and the worker processes that train together."""

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from qa_keras.errors import ConfigError


class WorkerInfo(NamedTuple):
    """This process's role in the cluster.

    Attributes:
        worker_count: Number of processes, including the chief.
        is_chief: Whether this process runs the callbacks and writes the run's files.
    """

    worker_count: int = 1
    is_chief: bool = True


def read_worker_info() -> WorkerInfo:
    """Parse the TF_CONFIG environment variable, without importing TensorFlow.

    Returns:
        This process's role. Without a cluster, it is the chief and the only worker.

    Raises:
        ConfigError: If TF_CONFIG is malformed.
    """
    try:
        description = json.loads(os.environ.get("TF_CONFIG") or "{}")
    except ValueError as error:
        raise ConfigError(f"TF_CONFIG: malformed JSON ({error})") from None
    match description:
        case {"cluster": dict(jobs), "task": {"type": str(job), "index": int(index)}} if jobs:
            if jobs.keys() - {"chief", "worker"} or not all(map(_is_address_list, jobs.values())):
                raise ConfigError(
                    "TF_CONFIG: 'cluster' may only list 'chief' and 'worker' addresses"
                )
            if not 0 <= index < len(jobs.get(job, ())):
                raise ConfigError(f"TF_CONFIG: 'cluster' has no {job} with index {index}")
            chief_job = "chief" if "chief" in jobs else "worker"
            return WorkerInfo(sum(map(len, jobs.values())), (job, index) == (chief_job, 0))
        case dict() if not description.get("cluster"):
            return WorkerInfo()
    raise ConfigError("TF_CONFIG: expected a 'cluster', and a 'task' with a 'type' and an 'index'")


def _is_address_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(address, str) for address in value)


class DistributionContext:
    """Places a replica on every visible GPU of every worker, or else on every logical CPU.

    With several workers, it must be created before anything initializes TensorFlow's devices.

    Args:
        worker: This process's role.

    Attributes:
        strategy: The `tf.distribute` strategy.
        replica_count: Number of replicas on all workers.
        local_replica_ids: The ids of this worker's replicas.
    """

    def __init__(self, worker: WorkerInfo) -> None:
        import tensorflow as tf

        self.worker = worker
        if worker.worker_count > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        else:
            devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
            self.strategy = (
                tf.distribute.MirroredStrategy(devices)
                if len(devices) > 1
                else tf.distribute.get_strategy()
            )
        self.replica_count = int(self.strategy.num_replicas_in_sync)
        replica_ids = self.strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.local_replica_ids = list(
            map(int, self.strategy.experimental_local_results(replica_ids))
        )
        self._gather = tf.function(
            lambda values: self.strategy.gather(self.strategy.run(tf.identity, (values,)), axis=0),
            autograph=False,
        )

    def all_reduce_max(self, values: Sequence[float]) -> list[float]:
        """Reduce values across workers. It blocks until every worker has called it.

        Args:
            values: This worker's values. Every worker passes the same number of them.

        Returns:
            The elementwise maximum.
        """
        if self.worker.worker_count == 1:
            return list(values)
        import tensorflow as tf

        return list(self._gather(tf.constant([values], tf.float64)).numpy().max(axis=0).tolist())
