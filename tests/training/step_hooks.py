"""Hooks into the training step, for tests of the command line, which takes no callbacks."""

from qa_keras.training.train_step import DistributedTrainStep

TWO_DEVICE_SCRIPT = """
import sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""


def call_after_step(monkeypatch, step, action):
    """Call `action` with the logs of `step`, the first time that a run completes that step."""
    run_step, pending_actions = DistributedTrainStep.run_step, [action]

    def run_step_and_action(self, *arguments):
        logs = run_step(self, *arguments)
        if pending_actions and int(self.model.optimizer.iterations) == step:
            pending_actions.pop()(logs)
        return logs

    monkeypatch.setattr(DistributedTrainStep, "run_step", run_step_and_action)


def force_two_shards(monkeypatch):
    monkeypatch.setattr("qa_keras.training.train_step._should_shard_batch", lambda _: True)
