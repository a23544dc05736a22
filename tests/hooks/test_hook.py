"""What a user's hook sees, and when."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from expframe.core.tensorflow import v1
from expframe.hooks import Hook
from tests.hooks.support import manifest
from tests.support import checkpoint


@dataclass(frozen=True)
class Witness(Hook):
    """Notes each call with the step, the newest checkpoint's step and more, and stops after step 3."""

    def after_create_session(self, session, coord):
        self._note("start", self.first_run, dict(self.state))

    def before_run(self, run_context):
        self._note("before")
        return v1.train.SessionRunArgs(run_context.session.graph.get_tensor_by_name("step:0"))

    def after_run(self, run_context, run_values):
        self._note("after", int(run_values.results), self.loss, self.evaluation)
        if self.step == 3:
            run_context.request_stop()

    def end(self, session):
        self._note("end", self.evaluation)
        self.state["ended"] = self.step

    def _note(self, call, *seen):
        with Path("calls.jsonl").open("a") as file:
            print(json.dumps([call, self.step, manifest(self.run_path)["step"], *seen]), file=file)


class StepCounter(Hook):
    def begin(self):
        self.state["steps"] = 0

    def after_run(self, run_context, run_values):
        self.state["steps"] += 1


def test_state_set_in_begin_serves_a_first_run_and_gives_way_to_a_checkpoints(project):
    Path("counting.py").write_text(Path(__file__).read_text())
    for steps in (2, 5):
        run = project.count("hooks.c._target_=counting.StepCounter", f"train.steps={steps}")
        assert json.loads(checkpoint(run)["expframe/state"])["hooks"]["hooks.c"] == {"steps": steps}


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_users_hook_runs_between_the_evaluation_and_the_checkpoint(project, accumulate):
    Path("witness.py").write_text(Path(__file__).read_text())
    settings = ["hooks.w._target_=witness.Witness", "train.eval_every=2", f"train.accumulate={accumulate}"]
    run = project.count(*settings)
    assert (run.step, run.status, manifest(run)["best_step"]) == (3, "finished", 3)
    assert checkpoint(run)["expframe/state"].decode() == json.dumps(
        {
            "steering": {
                "best_step": 2,
                "best_figures": {"loss": 997.0},
                "stale": 0,
                "rate_factor": 1.0,
                "stopped_early": False,
            },
            "hooks": {"loss_log": {"total": -36.0, "steps": 3}, "hooks.w": {"ended": 3}},
            "history": 1,
        }
    )
    project.count(*settings)
    assert list(map(json.loads, Path("calls.jsonl").read_text().splitlines())) == [
        ["start", 0, None, True, {}],
        ["before", 0, 0],
        ["after", 1, 0, 0, -6, None],
        ["before", 1, 0],
        ["after", 2, 0, 1, -12, {"loss": 997}],
        ["before", 2, 2],
        ["after", 3, 2, 2, -18, None],
        ["end", 3, 2, None],
        ["start", 3, 3, False, {"ended": 3}],
        ["before", 3, 3],
        ["after", 4, 3, 3, -24, {"loss": 995}],
        ["end", 4, 4, {"loss": 995}],
    ]
