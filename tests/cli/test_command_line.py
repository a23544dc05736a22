import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from expframe.cli import main
from tests.support import CHECKOUT

CLUSTER = ("cluster.chief=127.0.0.1:1", "cluster.workers=[127.0.0.1:2]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=1"], "Add +experiment=NAME"),
        (["mode=predict", "run_dir=nowhere"], "no run in nowhere"),
        (["mode=predct", "run_dir=nowhere"], "Did you mean predict?"),
        (["+experiment=seq2seq_w2v", "input=text"], "input has no effect in mode=train. It is for: predict"),
        (["+experiment=seq2seq_w2v", "metrics.blue=null"], "Did you mean metrics.bleu?"),
        (["+experiment=seq2seq_w2v", "hooks=3", "hooks.a.b=1"], "there is no hooks.a"),
        (["+experiment=seq2seq_w2v", f"run_dir={'x' * 300}"], "name too long"),
        (["-m", "+experiment=seq2seq_w2v", "seed=range(1,1)"], "there is no job"),
        (["-m", "+experiment=seq2seq_w2v", "seed=1,2", "seed=-3"], "seed must be at least 0"),
        (["-m", "+experiment=seq2seq_w2v", "seed=1,2", *CLUSTER], "cannot serve a sweep"),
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


def test_the_command_that_trained_a_run_also_names_it_for_evaluation(project, capsys):
    project.count("seed=3")
    assert main([*project.COUNTER, "seed=3", "mode=evaluate"]) == 0
    assert capsys.readouterr().out.endswith("dev loss 995\n")


def test_cfg_shows_every_setting(capsys):
    assert main(["+experiment=seq2seq_w2v", "model.encoder.layers=3", "--cfg", "job"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["model"]["encoder"]["layers"] == 3


def test_help_and_every_shipped_config_need_no_tensorflow():
    names = sorted(file.stem for file in CHECKOUT.glob("conf/experiment/*.yaml"))
    commands = [["--help"], *([f"+experiment={name}", "--cfg", "job"] for name in names)]
    code = f"import sys, expframe.cli as cli; print({{*map(cli.main, {commands})}}, 'tensorflow' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=CHECKOUT, text=True)
    assert all(f"\n  {name}  " in printed for name in names)
    assert printed.endswith("{0} False\n")
