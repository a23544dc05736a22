import os
from pathlib import Path

import pytest
import yaml
from hydra.core.config_store import ConfigStore

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.hydra_settings import HydraSettings
from expframe.runs import resolve
from expframe.sweep.launcher import Launcher
from tests.sweep.support import manifests

GRID = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2', optimizer: {lr: '0.1,0.2'}}}}"
PARALLEL = "defaults: [seq2seq_w2v, override /hydra/launcher: joblib]\nhydra: {launcher: {n_jobs: 3}}"


def write(name, text):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def settings_of(text, *arguments, multirun=False):
    write("experiment/mine", text if "defaults" in text else f"defaults: [seq2seq_w2v]\n{text}")
    return HydraSettings(["+experiment=mine", *arguments], multirun)


def test_a_block_makes_a_sweep_whose_jobs_print_commands_for_themselves_alone(project, capsys):
    write("grid/two", "hydra: {mode: MULTIRUN, sweeper: {max_batch_size: 1, params: {seed: '1,2'}}}")
    assert main([*project.COUNTER, "grid=two"]) == 0
    assert sorted(run["overrides"]["seed"] for run in manifests()) == [1, 2]
    printed = capsys.readouterr()
    assert "hydra.mode=RUN seed=2 train.steps=6" in printed.out
    assert "hydra" not in printed.err


def test_a_mapping_in_the_params_is_one_value_as_it_was_in_the_first_release():
    text = "hydra: {sweeper: {params: {seed: '1,2', data.fields.source.vocab: {min_count: 2}}}}"
    assert settings_of(text).swept == ["seed=1,2", "data.fields.source.vocab={'min_count': 2}"]


def test_a_run_dir_that_names_one_run_makes_one_job_and_a_refused_sweep_names_the_flag_for_that(capsys):
    assert not settings_of(GRID, "run_dir=run").is_sweep and settings_of(GRID, "run_dir=run${seed}").is_sweep
    assert main(["+experiment=mine", "mode=evaluate"]) == 2
    assert "For one job, add --run" in capsys.readouterr().err


def test_a_variable_that_cannot_be_resolved_is_left_unset(capsys):
    text = "hydra: {job: {env_set: {RANK: '${hydra:job.num}', OTHER: '${oc.env:NO_SUCH_ONE}', FINE: 1}}}"
    assert settings_of(text).variables == {"FINE": "1"}
    assert "left unset: hydra.job.env_set.RANK" in capsys.readouterr().err


@pytest.mark.parametrize("plus", ["", "+"])
def test_a_setting_for_the_default_launcher_names_the_others(plus):
    with pytest.raises(UserError, match="Add hydra/launcher=parallel"):
        settings_of("", f"{plus}hydra.launcher.n_jobs=2", multirun=True).config()


def test_a_group_with_the_name_of_a_modes_argument_keeps_its_meaning_and_its_runs_folder():
    write("host/laptop", "train: {batch_size: 8}")
    job = resolve(["+experiment=classify_w2v", "host=laptop"])
    assert (job.config.train.batch_size, job.folder.path.name) == (8, "host-laptop-e9612ccf")
    with pytest.raises(UserError, match="host has no effect in mode=train"):
        resolve(["+experiment=classify_w2v", "host=0.0.0.0"])


def test_python_trains_one_run_and_says_so(project, capsys):
    write("grid/two", GRID)
    assert expframe.train([*project.COUNTER, "grid=two"]).config["seed"] == 0
    assert (
        "hydra.mode, hydra.sweeper.params in grid/two.yaml have no effect in expframe.train" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("arguments", "swept"),
    [
        ([], ["seed=1,2", "optimizer.lr=0.1,0.2"]),
        (["seed=7"], ["optimizer.lr=0.1,0.2"]),
        (["seed=7,8"], ["optimizer.lr=0.1,0.2", "seed=7,8"]),
        (["optimizer={lr: 1}"], ["seed=1,2", "optimizer.lr=0.1,0.2"]),
        (["~hydra.sweeper.params.seed"], ["optimizer.lr=0.1,0.2"]),
        (["hydra.sweeper.params=null", "+hydra.sweeper.params.vectors='glob(f*)'"], ["vectors=fine_tuned,frozen"]),
    ],
)
def test_the_command_overrules_the_params(arguments, swept):
    assert settings_of(GRID, *arguments).swept == swept


@pytest.mark.parametrize(
    ("arguments", "is_sweep"),
    [
        ([], True),
        (["hydra.mode=RUN"], False),
        (["mode=evaluate"], True),
        (["mode=evaluate", "run_dir=run"], False),
        (["mode=predict"], False),
        (["mode=predict", "hydra.mode=MULTIRUN"], True),
    ],
)
def test_a_files_multirun_is_for_the_runs_that_it_describes(arguments, is_sweep):
    assert settings_of(GRID, *arguments).is_sweep is is_sweep


def test_the_command_overrules_the_launcher_and_its_settings(capsys):
    assert settings_of(PARALLEL).config().hydra.launcher.n_jobs == 3
    assert settings_of(PARALLEL, "hydra.launcher.n_jobs=4").config().hydra.launcher.n_jobs == 4
    assert settings_of(PARALLEL, "hydra/launcher=basic").config().hydra.launcher._target_.endswith("BasicLauncher")
    assert "n_jobs in experiment/mine.yaml has no effect, as hydra/launcher=basic" in capsys.readouterr().err


def test_a_file_may_hold_the_settings_of_a_launcher_that_only_the_command_chooses(monkeypatch):
    monkeypatch.setenv("QUEUE", "short")
    block = "hydra: {launcher: {partition: '${oc.env:QUEUE}', comment: '${name}-${seed}'}}"
    settings = settings_of(block, "hydra/launcher=slurm", "seed=4")
    settings.resolve_plugins(config := settings.config(), Path("sweep"), "mine")
    monkeypatch.delenv("QUEUE")
    assert (config.hydra.launcher.partition, config.hydra.launcher.comment) == ("short", "mine-4")
    assert resolve(["+experiment=mine"]).raw_config.name == "mine"


@pytest.mark.parametrize(("sampler", "is_closed"), [("random", True), ("grid", False)])
def test_a_file_chooses_the_sweeper_and_its_sampler(sampler, is_closed):
    text = f"defaults: [seq2seq_w2v, override /hydra/sweeper: optuna, override /hydra/sweeper/sampler: {sampler}]"
    assert Launcher(settings_of(text)).has_closed_ranges is is_closed
    assert not Launcher(settings_of(text, "hydra/sweeper=basic")).is_adaptive


def test_a_sweepers_own_file_may_list_params():
    write("hydra/sweeper/seeds", "defaults: [basic]\nparams: {seed: '1,2'}")
    assert settings_of("", "hydra/sweeper=seeds").swept == ["seed=1,2"]


@pytest.mark.parametrize(
    ("text", "arguments", "warning"),
    [
        ("hydra: {run: {dir: '${nothing}'}}", [], "hydra.run.dir in experiment/mine.yaml has no effect. Set run_dir"),
        ("", ["hydra.run.dir=out"], "hydra.run.dir has no effect. Set run_dir"),
        ("", ["-m", "hydra.sweep.dir=out"], "Set runs_root"),
        ("hydra: {job: {chdir: true}}", [], "The working folder never changes"),
        ("hydra: {callbacks: {mine: {_target_: a.B}}}", [], "hydra.callbacks.mine in experiment/mine.yaml"),
        ("defaults: [seq2seq_w2v, override /hydra/job_logging: colorlog]", [], "under `logging`"),
        (PARALLEL, [], "hydra/launcher, hydra.launcher.n_jobs in experiment/mine.yaml have no effect without -m"),
        ("", ["optimizer@model=sgd"], "@model has no effect"),
        ("", ["hydra.mode=many"], "neither RUN nor MULTIRUN"),
        ("", ["hydra.nonsense=1"], "--hydra-help lists"),
        ("hydra: {job: {env_copy: [NEVER_SET]}}", [], "NEVER_SET is not set"),
    ],
)
def test_what_has_no_effect_is_named_and_the_command_goes_on(text, arguments, warning, capsys):
    settings_of(text)
    assert main(["+experiment=mine", *arguments, "--cfg", "job"]) == 0
    assert warning in capsys.readouterr().err


def test_what_holds_anyway_draws_no_warning(capsys):
    settings_of("hydra: {job: {chdir: false}, output_subdir: null, mode: RUN, sweep: null}").warn_of_unused(False)
    assert not capsys.readouterr().err


def test_the_block_of_a_swept_file_is_named(capsys):
    settings_of(GRID)
    HydraSettings(["+experiment=glob([mine,tag_w2v])"], multirun=True).warn_of_unused(is_sweep=True)
    assert "settings in experiment/mine.yaml have no effect, as only some jobs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hydra: {mode: SWEEP}", "must be RUN or MULTIRUN"),
        ("hydra: {sweper: {params: {}}}", "Did you mean hydra.sweeper?"),
        ("hydra: MULTIRUN", "must be a mapping"),
        ("hydra: {mode: MULTIRUN, sweeper: {params: [seed]}}", "as in `seed: 1,2,3`"),
        ("hydra: {mode: MULTIRUN, launcher: {n_jobs: 2}}", "- override /hydra/launcher: NAME"),
        (PARALLEL.replace("n_jobs", "n_job"), "Did you mean n_jobs?"),
        (PARALLEL.replace("3", "many"), "experiment/mine.yaml: hydra.launcher.n_jobs"),
        (PARALLEL.replace("joblib", "joblip"), "Did you mean joblib?"),
    ],
)
def test_a_mistake_in_a_block_is_refused(text, message):
    with pytest.raises(UserError) as raised:
        settings = settings_of(text)
        _ = settings.is_sweep, settings.swept, settings.config()
    assert message in str(raised.value)


def test_only_a_sweep_needs_the_plugin_that_a_file_chooses(monkeypatch):
    settings = settings_of(PARALLEL.replace("joblib", "parallel") + "\nname: without_plugin")
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "joblib.yaml")
    assert resolve(["+experiment=mine"]).raw_config.name == "without_plugin"
    for launching in settings, HydraSettings(["hydra/launcher=joblib"]):
        with pytest.raises(UserError, match=r"pip install 'expframe\[joblib\]'"):
            launching.config()


def test_env_set_lasts_for_the_command(capsys):
    settings_of("name: ${oc.env:GREETING}\nhydra: {job: {env_set: {GREETING: hello}}}")
    assert main(["+experiment=mine", "--cfg", "job"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["name"] == "hello"
    assert "GREETING" not in os.environ


def test_a_search_path_adds_groups_and_keeps_the_users_folder():
    write("../shared/optimizer/slow", "{name: sgd, lr: 0.25}")
    write("experiment/mine", "defaults: [seq2seq_w2v]\nseed: 9")
    write("main", "defaults: [experiment: mine]\nhydra: {searchpath: ['file://shared']}")
    for arguments in ["config_name=main"], ["+experiment=mine", "hydra.searchpath=[file://shared]"]:
        config = resolve(resolve([*arguments, "optimizer=slow"]).arguments()).raw_config
        assert (config.optimizer.lr, config.seed) == (0.25, 9)
