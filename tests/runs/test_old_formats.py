"""Run folders that earlier versions wrote. They are never regenerated: a new format adds a folder beside them."""

import json
import shutil
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.runs.manifest import FORMAT
from tests.support import CHECKOUT

FIXTURES = CHECKOUT / "tests" / "fixtures"
RUNS = sorted(file.parent for file in FIXTURES.glob("format_*/*/run.json"))


def test_every_format_has_its_fixtures():
    assert {json.loads((run / "run.json").read_text())["format"] for run in RUNS} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("fixture", RUNS, ids=lambda it: f"{it.parent.name}/{it.name}")
def test_an_old_run_predicts_is_reported_and_continues_as_it_would_have(fixture, capsys):
    expected = json.loads(fixture.with_name("expected.json").read_text())[fixture.name]
    shutil.copytree(fixture, "run")
    old = expframe.load("run")
    history = [line for line in old.history if line["step"] < expected["step"]]
    answers = [it if isinstance(it, str) else pytest.approx(it, rel=1e-4) for it in expected["predictions"]]
    assert old.predict(expected["inputs"]) == answers
    assert (main(["mode=report", "input=run"]), "finished" in capsys.readouterr().out) == (0, True)
    run = expframe.train(["run_dir=run", f"train.steps={expected['step'] + 3}"])
    assert run.history[: len(history)] == history
    last = [line for line in run.history if line["split"] == "dev"][-1]
    assert (last["step"], last["loss"]) == (run.step, pytest.approx(expected["dev_loss_3_steps_on"], rel=1e-3))


def test_a_newer_format_is_refused():
    shutil.copytree(RUNS[0], "run")
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(UserError, match=f"has format {FORMAT + 1}.*Upgrade expframe"):
        expframe.train(["run_dir=run"])
