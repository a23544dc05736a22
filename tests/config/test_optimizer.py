import pytest

from expframe.config.optimizer import ScheduleConfig


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ({"warmup_steps": 4}, {0: 0.25, 3: 1, 99: 1}),
        ({"decay": "linear", "start": 10, "horizon": 20, "floor": 0}, {9: 1, 15: 0.5, 20: 0, 99: 0}),
        ({"decay": "cosine", "horizon": 30, "floor": 0.2}, {0: 1, 10: 0.8, 99: 0.2}),
        ({"decay": "inverse_sqrt", "warmup_steps": 4}, {1: 0.5, 4: 1, 16: 0.5}),
    ],
)
def test_a_schedule_gives_the_factors_worked_out_by_hand(schedule, factors):
    assert {step: ScheduleConfig(**schedule).factor(step) for step in factors} == pytest.approx(factors)
