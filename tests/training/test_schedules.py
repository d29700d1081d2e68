import pytest

from qa_keras.config import Config
from qa_keras.training.schedules import (
    Budget,
    compute_learning_rate,
    estimate_remaining_seconds,
    is_cropping,
)


def test_completed_fraction_follows_nearest_limit():
    budget = Budget.from_config(
        Config(num_epochs=3, max_steps=100, max_minutes=2), steps_per_epoch=10
    )
    assert (
        budget.get_completed_fraction(15, 0),
        budget.get_completed_fraction(15, 90),
        budget.get_completed_fraction(30, 1),
    ) == (0.5, 0.75, 1)


@pytest.mark.parametrize(("seconds", "fraction"), [(5, 0.5), (10, 1), (55, 0.5), (100, 0)])
def test_learning_rate_follows_time_budget(seconds, fraction):
    config = Config(learning_rate=2.0, warmup_fraction=0.1)
    assert compute_learning_rate(config, Budget(0, 100), 7, seconds) == pytest.approx(2 * fraction)


@pytest.mark.parametrize("steps", [1, 2, 500])
def test_learning_rate_is_positive_at_every_step(steps):
    assert all(
        0 < compute_learning_rate(Config(), Budget(steps, 0), s, 0) <= 0.001 for s in range(steps)
    )


def test_learning_rate_is_constant_without_decay_or_budget():
    assert compute_learning_rate(Config(schedule="constant"), Budget(10, 0), 9, 0) == 0.001
    assert compute_learning_rate(Config(), Budget(0, 0), 10**6, 0) == 0.001


def test_cropping_covers_first_fraction_of_budget():
    config = Config(crop_fraction=0.5)
    assert [is_cropping(config, Budget(4, 0), step, 0) for step in range(4)] == [
        True,
        True,
        False,
        False,
    ]
    assert not is_cropping(config, Budget(0, 0), 0, 0)


@pytest.mark.parametrize(
    ("budget", "steps", "seconds", "expected"),
    [
        (Budget(100, 0), 10, 10, 190),
        (Budget(100, 0), 60, 80, 120),
        (Budget(100, 0), 100, 200, 0),
        (Budget(100, 50), 10, 10, 40),
        (Budget(0, 50), 10, 51, 0),
    ],
)
def test_remaining_time_accounts_for_slower_full_windows(budget, steps, seconds, expected):
    config = Config(crop_fraction=0.5)
    assert estimate_remaining_seconds(config, budget, steps, seconds, slowdown=3) == pytest.approx(
        expected
    )
