"""Sweeps through submitit: with its local executor, and with scripts that stand in for Slurm's programs.

Most jobs here inspect a file, which needs no TensorFlow.
"""

import os
import signal
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.sweep import submissions
from expframe.sweep.queue import Queue
from tests.support import CHECKOUT, posix_only, process, write_lines
from tests.sweep.support import SABOTEUR, manifests

pytestmark = posix_only

LOCAL = "hydra/launcher=submitit_local"
INSPECT = ("-m", "mode=inspect", "input=vectors.txt")
SWEEPS = Path("outputs/experiment/.sweep")
# A module that acts when a job imports it, which is as the job composes its config.
MODULE = """\
import os, pathlib, signal, time

class Metric:
    def __call__(self, predictions, references):
        return 0.0

if "SUBMITIT_LOCAL_JOB_ID" in os.environ:
    with open("started", "a") as file:
        print(__name__, file=file)
    {deed}
"""
WAIT = "while not pathlib.Path('go').exists(): time.sleep(0.05)"


@pytest.fixture(autouse=True)
def _jobs_find_expframe(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    yield
    Path("go").touch()


def jobs_that(**deeds):
    for name, deed in deeds.items():
        Path(f"{name}.py").write_text(MODULE.format(deed=deed))
    return f"metrics.m._target_={','.join(f'{name}.Metric' for name in deeds)}"


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, seen
        seen += line
    return seen


def test_a_job_that_dies_is_reported_while_the_others_are_awaited(project):
    swept = jobs_that(dies="os.kill(os.getpid(), signal.SIGKILL)", waits=WAIT)
    with process(*INSPECT, swept, LOCAL) as sweep:
        death = read_until(sweep.stderr, "dies.Metric has died")
        assert Path(death.split()[-1]).is_file()
        assert sweep.poll() is None and list(SWEEPS.glob("status-*"))
        Path("go").touch()
        assert "waits.Metric has finished" in sweep.communicate()[0]
    assert sweep.returncode == 1
    assert not list(SWEEPS.glob("status-*")) + list(SWEEPS.glob("submitted/*.json"))


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_the_same_command_waits_for_a_running_job_and_does_not_submit_it_again(project, first_is_killed):
    command = [*INSPECT, jobs_that(waits=WAIT), LOCAL]
    with process(*command) as first:
        read_until(first.stdout, "is submitted")
        if first_is_killed:
            first.kill()
        with process(*command) as second:
            read_until(second.stdout, "is not submitted again")
            Path("go").touch()
            assert "has finished" in second.communicate()[0]
        assert (first.wait(), second.returncode) == (-signal.SIGKILL if first_is_killed else 0, 0)
    assert Path("started").read_text() == "waits\n"
    assert not list(SWEEPS.glob("status-*"))


@pytest.fixture
def slurm(monkeypatch):
    """Scripts whose jobs never start. The file `queue` lists them, and `calls` what was asked."""
    folder = Path("bin").absolute()
    folder.mkdir()

    def program(name, text):
        # Linux refuses to write to a program that is just being started, so a new file takes its place.
        (new := folder / "new").write_text(f'#!/bin/sh\necho {name} "$@" >> calls\n{text}\n')
        new.chmod(0o755)
        new.replace(folder / name)

    program("srun", "")
    program("sbatch", "printf '7_0\\n7_1\\n' > queue; echo Submitted batch job 7")
    program("squeue", "cat queue")
    program("scancel", ": > queue")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(submissions, "_SECONDS_BETWEEN_QUERIES", 0)
    return program


def calls(program):
    return [line for line in Path("calls").read_text().splitlines() if line.startswith(program)]


ON_SLURM = (*INSPECT, "seed=1,2", "hydra/launcher=slurm")


def test_jobs_in_slurms_queue_are_not_submitted_again_until_they_have_left_it(project, slurm, capsys):
    with process(*ON_SLURM) as first:
        read_until(first.stdout, "Slurm job 7_1")
    # It fails once, then lists the jobs once more, and then knows nothing of them.
    fail = "if [ ! -e failed ]; then touch failed; echo down >&2; exit 1; fi"
    # A squeue that the killed command had just started must not use up one of those answers.
    fail = f"[ $PPID = {os.getpid()} ] || exit 0\n{fail}"
    slurm("squeue", f"{fail}\nif [ -e queue ]; then cat queue; rm queue; else echo Invalid job id >&2; exit 1; fi")
    assert main(ON_SLURM) == 1
    printed = capsys.readouterr()
    assert "seed=2 is queued or running as Slurm job 7_1, and is not submitted again" in printed.out
    assert "squeue has failed (down)" in printed.err
    assert "seed=1 has died, as Slurm job 7_0" in printed.err
    assert len(calls("sbatch")) == 1
    assert main(ON_SLURM) == 1
    assert len(calls("sbatch")) == 2
    assert not list(SWEEPS.glob("status-*"))


def test_stopping_a_sweep_cancels_the_jobs_that_are_still_pending(project, slurm, capsys):
    slurm("squeue", f"cat queue; [ -e sent ] || {{ touch sent; kill -TERM {os.getpid()}; }}")
    assert main(ON_SLURM) == 128 + signal.SIGTERM
    assert calls("scancel") == ["scancel --state=PENDING 7_0 7_1"]
    assert "died" not in capsys.readouterr().err


def test_a_queued_run_is_not_submitted_with_other_settings(project, slurm, capsys, monkeypatch):
    def leave(*_):
        raise KeyboardInterrupt

    sweep = ["-m", *project.COUNTER, "seed=1,2", "hydra/launcher=slurm"]
    with monkeypatch.context() as patch:
        patch.setattr(Queue, "_as_they_end", leave)
        assert main(sweep) == 128 + signal.SIGINT
    for other in ("train.steps=9", "restart=true"):
        assert main([*sweep, other]) == 2
        assert "as Slurm job 7_0, with other settings" in capsys.readouterr().err
    assert len(calls("sbatch")) == 1


def test_submitit_is_refused_where_there_is_no_signal_to_requeue_with(project, monkeypatch, capsys):
    monkeypatch.delattr(signal, "SIGUSR2")
    assert main([*INSPECT, LOCAL]) == 2
    assert "does not run on Windows" in capsys.readouterr().err
    assert main(INSPECT) == 0


@pytest.mark.slow
def test_a_job_that_is_requeued_before_it_has_restarted_its_run_still_restarts_it_and_only_once(project):
    # It is preempted as it reads its corpus, and again at its second step.
    Path("readers.py").write_text(
        "import os, pathlib, signal, plugins\n"
        "class Reader(plugins.PairReader):\n"
        "    def read(self, split):\n"
        "        if 'SUBMITIT_LOCAL_JOB_ID' in os.environ and not os.path.exists('preempted'):\n"
        "            pathlib.Path('preempted').touch()\n"
        "            os.kill(os.getpid(), signal.SIGUSR2)\n"
        "        return super().read(split)\n"
    )
    write_lines("pairs.txt", (f"{source}|{source.upper()}" for source in project.sources["train"]))
    own = [
        "data.reader._target_=readers.Reader",
        "data.train.path=pairs.txt",
        "data.train.source=null",
        "data.train.target=null",
    ]
    job = [*(argument for argument in project.COUNTER if not argument.startswith("data.")), *own, SABOTEUR]
    assert main(job) == 0
    Path("sabotage").write_text("2 SIGUSR2")
    assert main(["-m", *job, "restart=true", LOCAL]) == 0
    assert Path("preempted").exists()
    starts = [[start["kind"] for start in manifest["starts"]] for manifest in manifests()]
    assert starts == [["first_run"], ["first_run", "restore"]]


@pytest.mark.slow
def test_a_search_goes_on_after_a_trial_has_died(project, capsys):
    Path("sabotage").write_text("2 SIGKILL")
    search = ["hydra/sweeper=search", "hydra.sweeper.n_trials=2", "optimizer.lr=interval(0.1,9.0)"]
    assert main(["-m", *project.COUNTER, SABOTEUR, *search, LOCAL]) == 1
    assert "has died" in capsys.readouterr().err
    died, finished = manifests()
    assert (died["status"], finished["status"]) == ("running", "finished")
    result = Path("outputs/seq2seq_w2v/.sweep/optimization_results.yaml").read_text()
    assert f"best_value: {finished['metrics']['dev']['loss']}" in result
