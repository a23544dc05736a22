"""`logging.mlflow`, against MLflow itself with a local store."""

import json
import os
import signal
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

import expframe
from expframe.cli import main
from expframe.core import Interrupted, UserError
from expframe.hooks import Hook, tracking
from expframe.report import mlflow_sender
from expframe.report.mlflow_run import PARENT_TAG, MlflowRun
from expframe.runs import RunFolder
from tests.hooks.support import SETTINGS, manifest
from tests.support import process
from tests.test_docs import DOCS, code_blocks

SECRET = "Hunter2Hunter"


class Notifier(Hook):
    def __init__(self, api_key: str, url: str):
        pass


@pytest.fixture(autouse=True)
def _private_mlflow(monkeypatch):
    for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "MLFLOW_ALLOW_FILE_STORE"):
        monkeypatch.setenv(name, "true")
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A folder as the store, and the sender in a thread: a new process and a new database take seconds each."""

    @contextmanager
    def sender(hook, uri):
        ended, outcome = threading.Event(), []
        arguments = hook.job.folder, uri, ended, tracking.tell
        thread = threading.Thread(target=lambda: outcome.append(mlflow_sender.follow(*arguments)))
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            hook._note_outcome(*outcome)

    monkeypatch.setattr(tracking.TrackingHook, "_sender", sender)
    return str(tmp_path / "store")


def client(uri):
    import mlflow

    return mlflow.MlflowClient(uri)


def runs(uri):
    experiments = [experiment.experiment_id for experiment in client(uri).search_experiments()]
    return client(uri).search_runs(experiments, order_by=["start_time"])


def curve(uri, run, key):
    return sorted((metric.step, metric.value) for metric in client(uri).get_metric_history(run.info.run_id, key))


def logged(run, split):
    return [(line["step"], line["loss"]) for line in expframe.load(run).history if line["split"] == split]


def report(run):
    return Path(run.info.artifact_uri.removeprefix("file://"), "report.html").read_text("utf-8")


def test_a_run_that_fails_is_stopped_and_is_extended_stays_one_run_with_each_step_once(project, store):
    command = (*SETTINGS, *project.TEST, f"logging.mlflow={store}", "train.steps=6")
    for deed, error, status in ("3 crash", RuntimeError, "FAILED"), ("4 SIGTERM", Interrupted, "KILLED"):
        Path("sabotage").write_text(deed)
        with pytest.raises(error):
            project.count(*command)
        assert [run.info.status for run in runs(store)] == [status]
    project.count(*command)
    finished = expframe.train(["run_dir=run", "train.steps=10"])

    (run,) = runs(store)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "run")
    assert client(store).get_experiment(run.info.experiment_id).name == "seq2seq_w2v"
    assert curve(store, run, "train/loss") == logged("run", "train") and len(logged("run", "train")) == 10
    assert run.data.metrics["best/dev/loss"] == finished.metrics["dev"]["loss"]
    assert run.data.metrics["test/loss"] == finished.metrics["test"]["loss"]
    assert (run.data.params["train.batch_size"], run.data.tags["train.steps"]) == ("16", "10")
    assert "train.steps" not in run.data.params and "plugins.Counter" in report(run)
    assert manifest("run")["tracking"]["is_sent"]


def test_a_finished_run_is_sent_whole_and_a_restart_a_fork_and_a_reproduction_leave_it_alone(project, store):
    project.count(*SETTINGS)
    expframe.train(["run_dir=run", f"logging.mlflow={store}"])
    assert curve(store, runs(store)[0], "train/loss") == logged("run", "train")
    assert main(["mode=reproduce", "run_dir=run"]) == 0
    expframe.train(["fork_from=run", "run_dir=fork", "train.steps=5"])
    expframe.train(["run_dir=run", "restart=true", "train.steps=2"])
    steps = [[step for step, _ in curve(store, run, "train/loss")] for run in runs(store)]
    assert steps == [[1, 2, 3, 4], [5], [1, 2]]


def test_the_jobs_of_a_sweep_nest_under_one_parent_also_when_it_is_extended(project, store):
    for arguments in ["seed=1,2"], ["train.steps=5", "seed=1,2"], ["seed=3,4"]:
        assert main(["-m", *project.COUNTER, f"logging.mlflow={store}", *arguments]) == 0
    parents = [run.data.tags.get(PARENT_TAG) for run in runs(store)]
    first, second = (run.info.run_id for run in runs(store)[::3])
    assert parents == [None, first, first, None, second, second]
    assert {run.info.status for run in runs(store)} == {"FINISHED"}


def test_what_a_tracker_missed_on_the_way_is_sent_when_it_is_back(project, store, monkeypatch):
    project.count(*SETTINGS, f"logging.mlflow={store}_of_training")
    ended, messages, real = threading.Event(), [], MlflowRun._send_metrics

    def lose_answers(run, metrics):
        """The tracker takes some metrics and fails, twice."""
        real(run, dict(list(metrics.items())[: 3 * len(attempts) + 3]) if len(attempts) < 2 else metrics)
        attempts.append(run)
        if len(attempts) <= 2:
            raise ConnectionError("https://me:sesame@tracker.test is down")

    attempts, waits = [], iter([lambda: None, lambda: None, ended.set])
    monkeypatch.setattr(MlflowRun, "_send_metrics", lose_answers)
    monkeypatch.setattr(ended, "wait", lambda seconds: next(waits)())
    assert mlflow_sender.follow(RunFolder("run"), store, ended, messages.append)
    assert [message.split()[0] for message in messages] == ["warning:", "Logging"] and "sesame" not in messages[0]
    assert curve(store, *runs(store), "train/loss") == logged("run", "train")


def test_a_stored_tracker_is_contacted_only_by_a_user_who_has_named_it(project, store, monkeypatch, capsys):
    project.count("run_dir=run", f"logging.mlflow={store}")
    monkeypatch.setenv("EXPFRAME_CACHE", "another_users_cache")
    for command in ["run_dir=run"], ["run_dir=run"], ["fork_from=run", "run_dir=fork"], ["run_dir=fork"]:
        expframe.train([*command, "train.steps=5"])
        assert f"add logging.mlflow={store}" in capsys.readouterr().err
    assert [step for step, _ in curve(store, *runs(store), "dev/loss")] == [4]
    expframe.train(["run_dir=run", f"logging.mlflow={store}"])
    assert [step for step, _ in curve(store, *runs(store), "dev/loss")] == [4, 5]


def test_no_secret_is_sent_and_a_key_that_mlflow_would_refuse_is_respelt(project, store):
    hook = f"{{_target_: {__name__}.Notifier, api_key: {SECRET}, url: 'https://example.test/?token=sesame'}}"
    project.count("run_dir=run", f"hooks.a$b={hook}", f"logging.mlflow={store}")
    (run,) = runs(store)
    assert run.data.params["hooks.a_b.api_key"] == "REDACTED" and "api_key" in report(run)
    files = b"".join(file.read_bytes() for file in Path(store).rglob("*") if file.is_file())
    assert SECRET.encode() not in files and b"sesame" not in files


def test_it_is_turned_on_and_off_in_the_same_run(project, store):
    first = project.count(f"logging.mlflow={store}")
    assert project.count("train.steps=5").path == first.path
    assert [step for step, _ in curve(store, *runs(store), "dev/loss")] == [4]
    assert main([*project.COUNTER, "mode=reproduce", "train.steps=5", f"logging.mlflow={store}"]) == 0
    assert [step for step, _ in curve(store, *runs(store), "dev/loss")] == [4]
    assert project.count("train.steps=5", f"logging.mlflow={store}").path == first.path
    assert [step for step, _ in curve(store, *runs(store), "dev/loss")] == [4, 5]


def test_a_sweep_that_is_run_again_sends_the_finished_jobs_that_the_tracker_missed(project, store):
    Path(store).touch()  # No folder can be made there.
    command = ["-m", *project.COUNTER, f"logging.mlflow={store}", "seed=1,2"]
    assert main(command) == 0
    Path(store).unlink()
    assert main(command) == 0
    assert [run.info.status for run in runs(store)] == ["FINISHED"] * 3


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, ["true", "true"]),
        ({"DO_NOT_TRACK": "0"}, ["true", "0"]),
        ({"MLFLOW_DISABLE_TELEMETRY": "false"}, ["false", None]),
    ],
)
def test_telemetry_is_off_unless_the_user_allows_it(monkeypatch, chosen, expected):
    with mock.patch.dict(os.environ, chosen, clear=True):
        environment = tracking.sender_environment(None)
    assert [environment.get(name) for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK")] == expected


def test_without_mlflow_it_is_refused_before_anything_is_written(project, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install 'expframe\[mlflow\]'"):
        project.count("run_dir=run", "logging.mlflow=true")
    assert not Path("run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
def test_a_tracker_that_refuses_or_hangs_does_not_stop_training(project, monkeypatch, capsys, hangs):
    monkeypatch.setattr(tracking, "SECONDS_AFTER_TRAINING", 1.0 if hangs else 30.0)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if hangs:
            server.listen()
        uri = f"http://me:sesame@127.0.0.1:{server.getsockname()[1]}"
        assert project.count("run_dir=run", f"logging.mlflow='{uri}'").step == 4
    errors = capsys.readouterr().err
    assert "MLflow has not taken all of this run" in errors and ("cannot be updated" in errors) != hangs
    assert manifest("run")["status"] == "finished" and not manifest("run")["tracking"]["is_sent"]
    assert "sesame" not in errors + Path("run/config.yaml").read_text() + Path("run/run.json").read_text()
    expframe.train(["run_dir=run"])
    assert "a run keeps no secrets" in capsys.readouterr().err


@pytest.mark.slow
def test_a_killed_run_is_marked_so_in_the_default_database_and_then_continues(project, tmp_path):
    command, uri = (*SETTINGS, "logging.mlflow=true"), f"sqlite:///{tmp_path}/mlflow.db"
    Path("sabotage").write_text("3 SIGKILL")
    with process(*project.COUNTER, *command) as child:
        assert child.wait() == -signal.SIGKILL
    deadline = time.monotonic() + 120
    while not list(Path("mlruns").rglob("report.html")) or runs(uri)[0].info.status != "KILLED":
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert [step for step, _ in curve(uri, *runs(uri), "train/loss")] == [1, 2, 3]
    project.count(*command)
    assert curve(uri, *runs(uri), "train/loss") == logged("run", "train") and runs(uri)[0].info.status == "FINISHED"


def test_the_hook_in_the_docs_keeps_its_id_and_outlives_its_tracker(project, monkeypatch, capsys):
    (code,) = (text for language, text in code_blocks(DOCS / "tracking.md") if language == "python")
    Path("trackers.py").write_text(code)
    sent = []

    def post(url, body, timeout):
        sent.append(json.loads(body))
        raise ConnectionRefusedError

    monkeypatch.setattr("urllib.request.urlopen", post)
    hook = "hooks.tracker={_target_: trackers.Tracker, url: 'http://tracker.test'}"
    project.count("run_dir=run", "train.eval_every=4", hook)
    assert expframe.train(["run_dir=run", "train.steps=8"]).step == 8
    assert [message.get("step") for message in sent] == [None, 4, 8] and "batch_size: 16" in sent[0]["settings"]
    assert len({message["run"] for message in sent}) == 1 and "The tracker is down" in capsys.readouterr().err


@pytest.mark.parametrize("word", ["no", "Off", "yes", "''"])
def test_a_word_for_true_or_false_is_not_taken_for_a_folder(project, word):
    with pytest.raises(UserError, match="a tracking URI, true or false"):
        project.count(f"logging.mlflow={word}")


def test_a_run_that_continues_with_another_store_says_so(project, store, monkeypatch, capsys):
    for steps, uri in (4, store), (5, store), (6, f"{store}2"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        project.count("run_dir=run", "logging.mlflow=true", f"train.steps={steps}")
        assert (f"was sent to {store}, and now" in capsys.readouterr().err) == (uri != store)
