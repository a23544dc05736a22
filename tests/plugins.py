"""Classes such as users write. Tests copy this file into their working folder."""

import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from expframe.components import Component, Features, Loss, Scope, initializers
from expframe.hooks import Hook


@dataclass(frozen=True)
class Counter(Component):
    """A table of ones that gains 1 a step under plain SGD. Its dev loss is least when it reads `best_at`."""

    best_at: float = 1000.0
    nan_at: float = 1e9

    def build(self, scope: Scope, x: Features) -> Loss:
        table = scope.variable("table", [2, 3], initializers.ones)
        if scope.path == "train":
            return Loss(tf.where(table[0, 0] >= self.nan_at, float("nan"), -tf.reduce_sum(table)), 1)
        return Loss(tf.abs(table[0, 0] - self.best_at), 1)


@dataclass(frozen=True)
class Gain(Component):
    start: float = 1.0
    dropout: float = 0.0

    def build(self, scope: Scope, x: Features) -> Features:
        gain = scope.variable("gain", [x.width], lambda random, shape: self.start + random.normal(0, 0.1, shape))
        return x.with_values(scope.dropout(x.values * gain, self.dropout))


@dataclass(frozen=True)
class Pull(Component):
    """A head without loops, that draws its input and an offset of its own towards a sum of 5."""

    def build(self, scope: Scope, x: Features) -> Loss:
        offset = scope.variable("offset", [x.width], initializers.zeros)
        misses = tf.boolean_mask(x.values, x.mask) + offset - 5
        return Loss(tf.reduce_sum(tf.square(misses)), tf.size(misses))


@dataclass
class PairReader:
    separator: str = "|"

    def read(self, split):
        for line in Path(split.files["path"]).read_text(split.encoding).splitlines():
            yield dict(zip(("source", "target"), line.split(self.separator), strict=True))


class LengthGap:
    higher_is_better = False

    def __init__(self, offset: int = 0):
        self.offset = offset

    def __call__(self, predictions, references):
        return self.offset + sum(abs(len(a) - len(b)) for a, b in zip(predictions, references, strict=True))


@dataclass(frozen=True)
class StepTally(Hook):
    def after_run(self, run_context, run_values):
        self.state["sum"] = self.state.get("sum", 0) + self.step
        self.record(sum=self.state["sum"])


class TableWatcher(tf.compat.v1.train.SessionRunHook):
    """Notes what the counter reads when a session begins and ends."""

    def begin(self):
        self.table = tf.compat.v1.global_variables("counter/table:")[0]

    def after_create_session(self, session, coord):
        self.end(session)

    def end(self, session):
        with Path("readings.jsonl").open("a") as file:
            print(json.dumps(session.run(self.table).tolist()), file=file)


class Saboteur(Hook):
    """Does to the process what the file `sabotage` says, once: at which step, what, and in which job from now."""

    def after_run(self, run_context, run_values):
        orders = Path("sabotage")
        step, deed, job = [*orders.read_text().split(), 1][:3] if orders.exists() else (0, "", 1)
        if self.step == int(step) and int(job) > 1:
            orders.write_text(f"{step} {deed} {int(job) - 1}")
        elif self.step == int(step):
            orders.unlink()
            if deed == "StopIteration":
                raise StopIteration
            if deed == "crash":
                raise RuntimeError("crash")
            os.kill(os.getpid(), getattr(signal, deed))
