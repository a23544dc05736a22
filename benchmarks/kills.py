"""Kills training with SIGKILL at seeded random moments, runs the same command again, and compares the outcome with
that of an undisturbed run: `python -m benchmarks.kills`. Needs `fork`.
"""

import argparse
import hashlib
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from expframe.cli import main
from expframe.core.tensorflow import tf
from expframe.graph import checkpoints
from expframe.hooks.checkpoint import CheckpointHook
from expframe.hooks.evaluation import EvaluationHook
from expframe.hooks.start import StartHook
from expframe.runs.checkpoints import CheckpointFolder
from expframe.training import results
from expframe.training.loop import StepInputs, TrainingLoop
from expframe.training.trainer import Trainer

# Dropout, a thaw, a frozen table that is stored once, plateau reductions and an early stop, in about a second.
COMMAND = [
    "+experiment=classify_w2v",
    "model.encoder.filters=8",
    "model.source_embedding.freeze={until_step: 15}",
    "model.fixed={_target_: expframe.components.Embedding, inputs: {ids: data.text}, dim: 64, freeze: true}",
    "model.both={_target_: expframe.components.Concat, inputs: {a: source_embedding, b: fixed}}",
    "model.encoder.inputs.x=both",
    *["optimizer.lr=0.05", "optimizer.plateau.patience=1", "train.patience=3", "train.eval_every=10"],
    *["train.checkpoint_every=7", "train.keep_last=2", "logging.every=4", "run_dir=run"],
]
# Each phase lasts from the call of one method to the return of another.
PHASES = {
    "saving": ((CheckpointHook, "_write"), (CheckpointHook, "save")),
    "pruning": ((CheckpointFolder, "keep_only"),) * 2,
    "loading": ((StartHook, "after_create_session"),) * 2,
    "preparing": ((Trainer, "__init__"), (Trainer, "prepare_folder")),
    "stepping": ((StepInputs, "feed"), (TrainingLoop, "after_run")),
    "evaluating": ((EvaluationHook, "_evaluate"),) * 2,
    "concluding": ((results, "score_best_checkpoint"),) * 2,
}


def _report_phases(pipe: int) -> None:
    """Makes this process write a line as each phase begins and ends."""

    def wrap(owner: object, name: str, line: str, before: bool) -> None:
        method = getattr(owner, name)

        def reporting(*arguments, **keywords):
            if before:
                os.write(pipe, f"{line} {time.monotonic()}\n".encode())
            result = method(*arguments, **keywords)
            if not before:
                os.write(pipe, f"{line} {time.monotonic()}\n".encode())
            return result

        setattr(owner, name, reporting)

    for phase, (first, last) in PHASES.items():
        wrap(*first, f"{phase} begins", before=True)
        wrap(*last, f"{phase} ends", before=False)


def _attempt(folder: Path, moment: tuple[str, int, float] | None = None) -> tuple[bool, dict[str, list[float]]]:
    """Runs the command, and kills it some seconds into the nth time of a phase. Gives whether it was killed, and
    how long each phase took each time.
    """
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.chdir(folder)
        os.environ["EXPFRAME_CACHE"] = str(folder / "cache")
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), sys.stdout.fileno())
        checkpoints.LARGE_BYTES = 1
        _report_phases(writing)
        os._exit(main(COMMAND))
    os.close(writing)
    began, durations = {}, {phase: [] for phase in PHASES}
    with os.fdopen(reading) as lines:
        for phase, event, clock in map(str.split, lines):
            if event == "begins":
                began[phase] = float(clock)
                if moment and moment[:2] == (phase, len(durations[phase])):
                    time.sleep(max(0, began[phase] + moment[2] - time.monotonic()))
                    os.kill(child, signal.SIGKILL)
                    break
            elif phase in began:
                durations[phase].append(float(clock) - began.pop(phase))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status not in (0, -signal.SIGKILL):
        raise SystemExit(f"The command ended with status {status}:\n{(folder / 'log').read_text()}")
    return bool(status), durations


def _outcome(folder: Path) -> dict[str, object]:
    run = folder / "run"
    manifest = json.loads((run / "run.json").read_bytes())
    outcome = {key: manifest[key] for key in ("status", "step", "best_step", "stopped_early", "metrics", "samples")}
    for key in ("step", "best_step"):
        reader = tf.train.load_checkpoint(str(run / "checkpoints" / f"step-{manifest[key]}"))
        tensors = (np.asarray(reader.get_tensor(name)) for name in sorted(reader.get_variable_to_shape_map()))
        outcome[f"tensors of {key}"] = hashlib.sha256(b"".join(tensor.tobytes() for tensor in tensors)).hexdigest()
    files = sorted(str(path.relative_to(run)) for path in run.rglob("*") if path.parent.name != "tensorboard")
    return outcome | {"history": (run / "metrics.jsonl").read_text(), "files": files}


def run(kills: int, seed: int) -> bool:
    rng, hits, faults = random.Random(seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        durations = _attempt(Path(scratch))[1]
        expected = _outcome(Path(scratch))
    print(f"Undisturbed: stopped early {expected['stopped_early']}, at step {expected['step']}", flush=True)
    while hits.total() < kills:
        with tempfile.TemporaryDirectory() as scratch:
            moments = []
            # Every other run is killed a second time, so that restores are hit too.
            for _ in range(min(rng.randint(1, 2), kills - hits.total())):
                phase = list(PHASES)[hits.total() % len(PHASES)]
                times = len(durations[phase])
                nth = rng.randrange(min(2, times) if moments else times)
                moments.append((phase, nth, rng.random() * durations[phase][nth]))
                hits[phase] += _attempt(Path(scratch), moments[-1])[0]
            _attempt(Path(scratch))
            outcome = _outcome(Path(scratch))
        if wrong := [key for key in expected if outcome[key] != expected[key]]:
            faults += 1
            print(f"After {moments}, these differ: {[(key, outcome[key], expected[key]) for key in wrong]}", flush=True)
    print(f"{kills} kills ({', '.join(f'{n} {phase}' for phase, n in hits.items())}): {faults} runs differ")
    return not faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(not run(**vars(parser.parse_args())))
