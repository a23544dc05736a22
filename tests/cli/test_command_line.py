from pathlib import Path

import pytest
import yaml

from expframe.cli import main
from tests.support import checkpoint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=1"], "Add +experiment=NAME"),
        (["mode=predict", "run_dir=nowhere"], "no run in nowhere"),
        (["mode=predct", "run_dir=nowhere"], "Did you mean predict?"),
        (["--seed", "1"], "key=value"),
        (["-m", "+experiment=seq2seq_w2v", "train.steps=1,2"], "two jobs would train in"),
        (["-m", "+experiment=seq2seq_w2v", "optimizer.lr=0.1,-1"], "must be above 0"),
    ],
)
def test_a_mistake_exits_with_status_2_and_writes_nothing(arguments, message, capsys):
    assert main(arguments) == 2
    error = capsys.readouterr().err
    assert error.startswith("error: ")
    assert message in error
    assert not list(Path().iterdir())


def test_each_job_of_a_sweep_has_the_folder_of_its_single_command(project):
    assert main(["-m", *project.COUNTER, "optimizer.lr=1,2", "seed=0,1"]) == 0
    folders = list(Path("outputs/seq2seq_w2v").iterdir())
    assert sorted(checkpoint(folder)["counter/table"][0, 0] for folder in folders) == [5, 5, 9, 9]
    assert project.count("seed=1", "optimizer.lr=2.0").path in [folder.absolute() for folder in folders]


def test_the_command_that_trained_a_run_also_names_it_for_evaluation(project, capsys):
    project.count("seed=3")
    assert main([*project.COUNTER, "seed=3", "mode=evaluate"]) == 0
    assert capsys.readouterr().out.endswith("dev loss 995\n")


def test_cfg_shows_every_setting(capsys):
    assert main(["+experiment=seq2seq_w2v", "model.encoder.layers=3", "--cfg", "job"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["model"]["encoder"]["layers"] == 3
