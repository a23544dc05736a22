import sys
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from hydra import compose, initialize
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config import hydra_settings, interpolation
from expframe.runs import resolve
from tests.support import write_experiment

EXPERIMENT = "+experiment=seq2seq_w2v"


@pytest.fixture
def hasty_clock(monkeypatch):
    """Each look at it shows a later hour."""
    hours = count()

    class Hasty(datetime):
        @classmethod
        def now(cls):
            return datetime(2031, 5, 17) + timedelta(hours=next(hours))

    for module in (hydra_settings, interpolation):
        monkeypatch.setattr(module, "datetime", Hasty)


def test_a_run_is_named_from_the_environment_in_every_mode(project, monkeypatch):
    project.count("run_dir=run", "seed=3")
    monkeypatch.setenv("R", "run")
    monkeypatch.setenv("M", "evaluate")
    for mode in ([], ["mode=predict"], ["mode=${oc.env:M}"], ["mode=predict", EXPERIMENT]):
        job = resolve(["run_dir=${oc.env:R}", *mode])
        assert (job.folder.path, job.raw_config.seed) == (Path("run"), 3)
    fork = resolve(["fork_from=${oc.env:R}", "run_dir=${runs_root}/fork${seed}"])
    assert (fork.folder.path, fork.raw_config.fork_from) == (Path("outputs/fork3"), "run")


def test_files_are_chosen_from_the_environment_and_mean_the_same_run(monkeypatch):
    write_experiment("own", defaults=["seq2seq_w2v"])
    Path("conf").rename("other")
    typed = {"config_dir": "other", "+experiment": "own", "optimizer": "sgd"}
    for key, value in typed.items():
        monkeypatch.setenv(key.lstrip("+"), value)
    job = resolve([f"{key}=${{oc.env:{key.lstrip('+')}}}" for key in typed])
    plain = resolve([f"{key}={value}" for key, value in typed.items()])
    assert (job.folder.path, job.stored) == (plain.folder.path, plain.stored)


def test_an_interpolated_value_names_its_run_as_it_did_in_the_first_release(monkeypatch):
    monkeypatch.setenv("LR", "0.5")
    folder = resolve([EXPERIMENT, "optimizer.lr=${oc.decode:${oc.env:LR}}"]).folder.path
    assert folder.name.startswith("optimizer.lr-oc.decode-oc.env-lr-")


def test_a_dated_run_says_how_to_continue_it(project, hasty_clock, capsys):
    first = project.count("run_dir=runs/${now:%H}")
    note = capsys.readouterr().err
    assert "the same command will not continue this run" in note
    (argument,) = (word for word in note.split() if word.startswith("now="))
    again = project.count("run_dir=runs/${now:%H}", argument, "train.steps=6")
    assert (again.path, again.step) == (first.path, 6)
    assert "note:" not in capsys.readouterr().err
    assert "now" not in expframe.load(first.path).config


def test_the_processes_of_a_cluster_get_the_commands_time(hasty_clock):
    job = resolve([EXPERIMENT, "run_dir=${now:}", "cluster.workers=2"])
    assert resolve(job.arguments()).folder.path == job.folder.path == Path("2031-05-17_00-00-00")


def test_all_jobs_of_a_sweep_have_one_time(project, hasty_clock, capsys):
    assert main(["-m", *project.COUNTER, "seed=1,2", "run_dir=runs/${now:%H}/${seed}"]) == 0
    assert sorted(file.parent.as_posix() for file in Path("runs").rglob("run.json")) == ["runs/00/1", "runs/00/2"]
    assert capsys.readouterr().err.count("add now=2031-05-17T00:00:00") == 1


def test_hydras_resolvers_have_values():
    name = "${hydra:runtime.choices.optimizer}-${python_version:major}-${hydra:job.override_dirname}"
    job = resolve([EXPERIMENT, f"name={name}", "run_dir=${hydra:runtime.cwd}/${hydra:job.name}"])
    assert job.folder.path == Path.cwd() / f"adam-{sys.version_info.major}-default"


def test_a_host_program_keeps_its_resolvers_and_lends_its_hydra(monkeypatch):
    with initialize(version_base=None):
        HydraConfig.instance().set_config(compose(overrides=["hydra.run.dir=theirs"], return_hydra_config=True))
    try:
        OmegaConf.register_new_resolver("now", lambda pattern: "their time", replace=True)
        assert resolve([EXPERIMENT, "run_dir=${hydra:run.dir}"]).folder.path == Path("theirs")
        assert OmegaConf.create({"time": "${now:%H}"}).time == "their time"
    finally:
        HydraConfig.instance().cfg = None
        OmegaConf.clear_resolver("now")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run_dir=${oc.env:NEVER_SET}"], "NEVER_SET"),
        (["run_dir=runs/${seed}"], "only to the environment and to keys that the command gives"),
        ([EXPERIMENT, "run_dir=${hydra:runtime.output_dir}"], "Set run_dir"),
        ([EXPERIMENT, "run_dir=${hydra:job.num}"], "Refer to a swept key"),
        ([EXPERIMENT, "now=yesterday"], "now must be a date and time"),
        ([EXPERIMENT, "seed=${oc.env:SEED}"], "oc.decode"),
    ],
)
def test_what_cannot_be_resolved_is_explained(arguments, message, monkeypatch):
    monkeypatch.setenv("SEED", "17")
    with pytest.raises(UserError) as raised:
        resolve(arguments)
    assert message in str(raised.value)
