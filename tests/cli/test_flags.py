from pathlib import Path

import pytest
import yaml
from hydra._internal.utils import get_args_parser

from expframe.cli import main
from expframe.runs import resolve

EXPERIMENT = "+experiment=seq2seq_w2v"


def write(name, text):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def shown(capsys):
    def show(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return show


def test_every_flag_of_hydras_is_known(capsys):
    flags = [flag for action in get_args_parser()._actions for flag in action.option_strings]
    assert "--config-name" in flags
    for flag in flags:
        main([flag])
        assert "unrecognized" not in capsys.readouterr().err


def test_cfg_shows_the_job_hydra_or_a_part(shown):
    job = yaml.safe_load(shown(EXPERIMENT, "--cfg", "job", "--resolve"))
    both = yaml.safe_load(shown(EXPERIMENT, "hydra/launcher=slurm", "-m", "-c", "all"))
    hydra = both.pop("hydra")
    assert (both, hydra["mode"], hydra["launcher"]["name"]) == (job, "MULTIRUN", "${hydra.job.name}")
    resolved = shown(EXPERIMENT, "hydra/launcher=slurm", "-c", "hydra", "--resolve", "-p", "hydra.launcher.name")
    assert resolved == "seq2seq_w2v\n"
    part = shown(EXPERIMENT, "data.train.source=a", "-c", "job", "--package", "optimizer")
    assert part.startswith("# @package optimizer\n") and yaml.safe_load(part) == job["optimizer"]


def test_info_shows_what_is_merged(shown):
    everything = shown("--info", EXPERIMENT, "optimizer=sgd")
    for text in ("BasicLauncher", "pkg://hydra.conf", "    optimizer: sgd\n", "\noptimizer/sgd ", "\n  name: sgd\n"):
        assert text in everything
    assert shown(EXPERIMENT, "optimizer=sgd", "--info", "defaults-tree") in everything
    assert "It cannot be shown: there is no model" in shown("--info")


def test_hydra_help_lists_the_groups(shown):
    write("size/tiny", "seed: 1")
    assert "\n  size: tiny\n" in shown("--hydra-help")


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [experiment: seq2seq_w2v, _self_]",
        "defaults: [config, experiment/seq2seq_w2v, _self_]",
        "defaults: [base, experiment: seq2seq_w2v, _self_]",
    ],
)
def test_a_primary_config_gets_the_groups_that_it_does_not_list(text, shown):
    write("base", "defaults: [optimizer: adam]")
    write("train", f"{text}\nseed: 5\ntrain: {{epochs: 3}}")
    expected = resolve([EXPERIMENT, "name=train", "seed=5", "train.epochs=3", "optimizer=sgd"]).stored
    Path("conf").rename("other")
    assert yaml.safe_load(shown("-cp", "other", "-cn", "train.yaml", "optimizer=sgd", "--cfg", "job")) == expected


def test_a_primary_config_names_the_runs_and_may_ask_for_an_experiment(capsys):
    write("main", "defaults:\n  - experiment: ???\n  - _self_\nseed: 5")
    job = resolve(["config_name=main", "experiment=tag_w2v"])
    assert (job.folder.path, job.raw_config.seed) == (Path("outputs/main_tag_w2v/default"), 5)
    assert main(["--config-name", "main"]) == 2
    assert "main.yaml needs experiment=NAME" in capsys.readouterr().err


def test_run_overrules_a_files_multirun(shown):
    write("many/yes", "hydra: {mode: MULTIRUN}")
    asked = [EXPERIMENT, "many='yes'", "-c", "hydra", "-p", "hydra.mode"]
    assert (shown(*asked), shown(*asked, "--run")) == ("MULTIRUN\n", "RUN\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-sc", "install=bash"], "--cfg job lists them all"),
        (["--experimental-rerun=config.pickle"], "mode=reproduce"),
        ([EXPERIMENT, "--resolve"], "goes with --cfg"),
        ([EXPERIMENT, "--run", "-m"], "Leave one out"),
        (["--info", "default"], "Did you mean defaults?"),
        (["-cd", "a", "-cp", "b"], "Keep one"),
        (["--config-name", "tag_w2v"], "write +experiment=tag_w2v"),
        ([EXPERIMENT, "-c", "job", "-p", "modle"], "Did you mean model?"),
        ([EXPERIMENT, "-m", "seed=1,2", "-c", "job"], "only one job's config"),
        ([EXPERIMENT, "optimizer=glob(*)"], "Add -m"),
        ([EXPERIMENT, "-m", "seed=glob(*)"], "seed is none"),
        ([EXPERIMENT, "-m", "optimizer=glob(x*)"], "matches none of: adagrad, adam, muon, sgd"),
        ([EXPERIMENT, "-m", "seed=range(1,3,0)"], "cannot be 0"),
        ([EXPERIMENT, "-m", "hydra/sweeper=search", "optimizer.beta1=range(0,1,0.5)"], "range includes its end"),
    ],
)
def test_what_cannot_work_says_why(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
