from pathlib import Path

import expframe
from tests.hooks.support import counter
from tests.support import at


def test_more_steps_continue_a_run_and_another_rate_makes_a_sibling(project, capsys):
    first = project.count()
    assert project.count("train.steps=6").path == first.path
    other = project.count("optimizer.lr=0.5")
    assert (counter(first), counter(other)) == (7, 3)
    assert f"{first.path.name} (optimizer.lr: not given -> 0.5)" in capsys.readouterr().out


def test_a_run_continues_from_its_stored_config_in_any_folder(project, monkeypatch):
    run = project.count()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert counter(expframe.train([at(run), "train.epochs=2"])) == 11
