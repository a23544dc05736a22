"""`train.cache_frozen`: decides which frozen outputs are computed once for each example, says so, and feeds them.

Feeding a tensor makes TensorFlow skip all that computes it, so the graph is the same with and without the cache.
What is cached follows from the config, the weights and the data, and never from the state of the disk or the memory.

In a cross-validation the outputs are kept for the examples of all folds as one split, which every fold's run shares.
"""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xxhash

from expframe.config.model import NEVER
from expframe.contract import GraphPath
from expframe.core import Tensor, format_bytes, listing, say, v1, warn
from expframe.core.devices import processor_facts
from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.files.cache import cache_root
from expframe.files.digests import digest_of
from expframe.files.records import RecordStore
from expframe.graph import Model, TrainStep, Variable
from expframe.graph.frozen_prefix import FrozenOutput, fields_read, frozen_prefix, same_output
from expframe.hooks.context import TrainingContext
from expframe.runs.manifest import numerical_environment, numerical_switches
from expframe.training.frozen_outputs import FrozenValues, Packing, Split, find_packing, has_fixed_rows

Feed = dict[Tensor, Any]

MOST_BYTES_UNASKED = 4 * 10**9
"""Of one run's outputs with `auto`."""
MOST_BYTES = 16 * 10**9
"""The same with `true`."""
MOST_BYTES_OF_ALL_RUNS = 20 * 10**9

_KIND = "frozen"
_FORMAT = 1
# Reading a number from the cache takes about as long as this many multiplications.
_LEAST_WEIGHTS_PER_NUMBER = 50
_BYTES_PER_READ = 1 << 28


@dataclass(frozen=True)
class _Entry:
    """The cached outputs of one path, and their values for the split that the path runs on."""

    outputs: Sequence[FrozenOutput]
    split: Split
    values: FrozenValues
    computation: str
    """A digest of how the outputs are computed, whatever the examples."""

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for output in self.outputs for tensor in output.computation.tensors]

    def feed(self, indices: np.ndarray, should_stop: Callable[[], bool] | None = None) -> Feed | None:
        batch = self.values.batch(indices, should_stop)
        return None if batch is None else dict(zip(self.tensors, batch, strict=True))


@dataclass
class _Stage:
    """What is cached from one thaw to the next."""

    end: float = 0
    entries: dict[GraphPath, _Entry] = field(default_factory=dict)
    no_gradients: Feed = field(default_factory=dict)
    fields_read: set[str] = field(default_factory=set)
    is_same_in_evaluation: bool = False
    has_computed_dev: bool = False

    @property
    def values(self) -> set[FrozenValues]:
        return {entry.values for entry in self.entries.values()}


class FrozenCache:
    """Gives the training loop and evaluation the feeds that stand in for the frozen start of the model."""

    def __init__(self, model: Model, train_step: TrainStep, corpus: Corpus, dev: Examples) -> None:
        """`dev` has those of the corpus's dev examples that are scored."""
        self._model, self._train_step, self._setting = model, train_step, model.config.train.cache_frozen
        self._train, self._dev = corpus.train, dev
        train = Split(model, corpus.train if corpus.all_folds is None else corpus.all_folds)
        is_shared = corpus.all_folds is not None and not corpus.data.dev
        self._splits: dict[GraphPath, Split] = {"train": train, "evaluate": train if is_shared else Split(model, dev)}
        if model.config.metrics:
            self._splits["predict"] = self._splits["evaluate"]
        self._stage, self._last_message = _Stage(), ""
        self._weights: dict[Variable, str] = {}
        self._computed_before = 0

    @property
    def computed(self) -> int:
        """For how many examples this start of the run has computed outputs, as they were not in the cache."""
        return self._computed_before + sum(values.computed for values in self._stage.values)

    @property
    def was_used(self) -> bool:
        return bool(self._stage.entries or self._computed_before)

    @property
    def fields_read(self) -> set[str]:
        """The fields that a training step needs beside a `training_feed` that is not empty."""
        return self._stage.fields_read

    def print_plan(self, step: int) -> None:
        """For mode=plan, which has no weights to try an output with."""
        self._choose(step, lambda path, output: None, "Would cache")

    def advance(self, session: v1.Session, step: int) -> None:
        """Must precede the feeds of a step, or of the evaluation after so many steps. It decides anew at each thaw."""
        if step >= self._stage.end:
            self._computed_before, self._stage = self.computed, self._open(session, step)

    def training_feed(self, indices: np.ndarray, should_stop: Callable[[], bool] | None = None) -> Feed | None:
        """None if `should_stop` became true while values were being computed. Those that were finished are kept."""
        if not (entry := self._stage.entries.get("train")):
            return {}
        feed = entry.feed(self._in_split(indices), should_stop)
        return None if feed is None else feed | self._stage.no_gradients

    def scoring_feed(self, batch: Examples) -> Feed:
        """For evaluating or predicting these examples. It is empty if the cache is not for them."""
        feed, train = Feed(), self._stage.entries.get("train")
        for entry in (entry for path, entry in self._stage.entries.items() if path != "train"):
            # With a dev set of its own, a fold is only among the examples of the training path.
            for source in [entry, train] if train and train.computation == entry.computation else [entry]:
                if source.split.has(batch):
                    feed |= zip(entry.tensors, source.values.batch(source.split.indices(batch)) or [], strict=True)
                    break
        return feed

    def move_to(self, model: Model, session: v1.Session) -> None:
        """From now on serves the run's best checkpoint, in a graph of its own. Its frozen weights are the same."""
        entries = self._stage.entries
        scoring = {path: entry for path, entry in entries.items() if path != "train"}
        for path, entry in scoring.items():
            entries[path] = replace(entry, outputs=[same_output(model, path, output) for output in entry.outputs])
            for source in entries.values():
                if source.computation == entry.computation:
                    split = source.split.fed_to(model)
                    source.values.compute = partial(_compute, session, split, entries[path].outputs, {})

    def compute_dev(self, should_stop: Callable[[], bool]) -> bool:
        """Does ahead of an evaluation, which cannot be interrupted, what it would have to. False if it was stopped."""
        stage = self._stage
        for entry in (entry for path, entry in stage.entries.items() if path != "train" and not stage.has_computed_dev):
            blocks = entry.values.by_block(entry.split.indices(self._dev))
            if any(entry.feed(block, should_stop) is None for block in blocks):
                return False
        stage.has_computed_dev = True
        return True

    def feed_at_hand(self, indices: np.ndarray) -> Feed:
        """Training examples for the evaluation path, if it has them or they are in memory. Last digits may differ."""
        train, evaluate = (self._stage.entries.get(path) for path in ("train", "evaluate"))
        if not (train and evaluate and self._stage.is_same_in_evaluation):
            return {}
        indices = self._in_split(indices)
        if train.values is not evaluate.values and not train.values.is_in_memory(indices):
            return {}
        return dict(zip(evaluate.tensors, train.values.batch(indices) or [], strict=True))

    def _in_split(self, indices: np.ndarray) -> np.ndarray:
        """From indices among the training examples to those in the split of the training path."""
        return self._splits["train"].indices(self._train.select(indices))

    def _open(self, session: v1.Session, step: int) -> _Stage:
        model, at_step = self._model, {self._model.step: step}
        thaws = [component.thaw_step() for component in model.config.model.values()]
        thaws += map(model.thaw_step, model.variables.values())
        stage = _Stage(min((thaw for thaw in thaws if thaw > step), default=NEVER))
        computations: dict[FrozenOutput, str] = {}
        keys: dict[FrozenOutput, str] = {}
        packings: dict[str, Packing | None] = {}

        def try_out(path: GraphPath, output: FrozenOutput) -> str | None:
            self._digest_weights(session, output.computation.variables)
            split, computations[output] = self._splits[path], output.computation.digest(self._weights.__getitem__)
            key = keys[output] = digest_of(computations[output], split.digest(output))
            if key not in packings:
                packings[key] = _remembered(key, partial(find_packing, session, output, split, at_step))
            return None if packings[key] else "depends on the other examples in its batch, or on their padding"

        # Evaluation and prediction nearly always compute the same, and then share their values.
        shared: dict[str, FrozenValues] = {}
        chosen = self._choose(step, try_out, "Caching")
        for path, outputs in chosen.items():
            split, own_keys = self._splits[path], [keys[output] for output in outputs]
            if (key := digest_of(_FORMAT, _machine(), own_keys)) not in shared:
                store = RecordStore(_KIND, key, sum(map(split.bytes_of, outputs)), MOST_BYTES_OF_ALL_RUNS)
                found = list(filter(None, map(packings.get, own_keys)))
                compute = partial(_compute, session, split, outputs, at_step)
                shared[key] = FrozenValues(compute, found, split.lengths(outputs), store)
            computation = digest_of([computations[output] for output in outputs])
            stage.entries[path] = _Entry(outputs, split, shared[key], computation)
        names = [[output.name for output in chosen.get(path, [])] for path in ("train", "evaluate")]
        stage.is_same_in_evaluation = names[0] == names[1]
        skipped = {variable for output in chosen.get("train", []) for variable in output.computation.variables}
        stage.no_gradients = self._train_step.without_gradients(skipped)
        if entry := stage.entries.get("train"):
            stage.fields_read = fields_read(model, self._train_step.op, [*entry.tensors, *stage.no_gradients])
        return stage

    def _choose(
        self, step: int, try_out: Callable[[GraphPath, FrozenOutput], str | None], verb: str
    ) -> dict[GraphPath, list[FrozenOutput]]:
        """The outputs to cache at this step, for each path that has any. It tells the user which, or why none."""
        model = self._model
        frozen = [name for name in model.wires if max(map(model.thaw_step, model.variables_of(name)), default=0) > step]
        if not self._setting:
            return {}
        if not frozen and self._setting == "auto":
            return self._decline(step, "nothing is frozen any more") if self._stage.entries else {}
        if model.servers:
            return self._decline(step, "a cluster's workers compute the whole model")
        if self._train_step.all_reduce:
            return self._decline(step, "each device computes the whole model")

        def objection(path: GraphPath, output: FrozenOutput) -> str | None:
            return self._objection(output) or try_out(path, output)

        outputs, reasons = frozen_prefix(model, "train", step, partial(objection, "train"))
        if not outputs:
            of_frozen = [reasons[name] for name in frozen if name in reasons]
            return self._decline(step, of_frozen[-1] if of_frozen else "the model has no frozen part before its heads")
        chosen: dict[GraphPath, list[FrozenOutput]] = {"train": outputs}
        for path in list(self._splits)[1:]:
            if found := frozen_prefix(model, path, step, partial(objection, path))[0]:
                chosen[path] = found
        by_split = {self._splits[path]: chosen[path] for path in chosen if path != "predict"}
        size = sum(split.bytes_of(output) for split, cached in by_split.items() for output in cached)
        names = listing([output.name for output in outputs])
        if size > (limit := MOST_BYTES_UNASKED if self._setting == "auto" else MOST_BYTES):
            advice = f" A new run with train.cache_frozen=true may take {format_bytes(MOST_BYTES)}"
            reason = f"{names} would take {format_bytes(size)}, and the limit is {format_bytes(limit)}"
            return self._decline(step, f"{reason}.{advice}" if size <= MOST_BYTES else reason)
        cached = {variable for output in outputs for variable in output.computation.variables}
        thaw = min(map(model.thaw_step, cached), default=NEVER)
        until = "" if thaw == NEVER else f", until step {thaw:,}"
        others = (name for name in frozen if name in reasons and not cached.issuperset(model.variables_of(name)))
        lines = [f"{verb} {names} for each example{until}: {format_bytes(size)} in {cache_root() / _KIND}"]
        self._tell(say, "\n".join([*lines, *(f"  Not cached: {reasons[name]}" for name in others)]))
        return chosen

    def _objection(self, output: FrozenOutput) -> str | None:
        """What the graph alone shows against caching an output that does not change."""
        computation, features = output.computation, output.features
        if not computation.inputs or features.values in computation.inputs:
            return "is not computed from the data"
        if not has_fixed_rows(output):
            return f"is {features.values.dtype.name} {features.values.shape}, and not numbers of a known shape"
        numbers = features.values.shape[1 if features.lengths is None else 2 :].num_elements()
        if self._setting == "auto" and computation.multiplied_weights < _LEAST_WEIGHTS_PER_NUMBER * numbers:
            return "is about as quick to compute as to read from a cache"
        return None

    def _decline(self, step: int, reason: str) -> dict[GraphPath, list[FrozenOutput]]:
        if self._stage.entries:
            self._tell(say, f"Frozen outputs are no longer cached from step {step:,}: {reason}")
        elif self._setting == "auto":
            self._tell(say, f"Frozen outputs are not cached: {reason}")
        else:
            self._tell(warn, f"train.cache_frozen=true has no effect: {reason}.")
        return {}

    def _tell(self, show: Callable[[str], None], message: str) -> None:
        if message != self._last_message:
            show(message)
        self._last_message = message

    def _digest_weights(self, session: v1.Session, variables: Sequence[Variable]) -> None:
        """Reads the weights that have no digest yet. They have been frozen since the start, so a digest stays true."""
        for group in _groups_of_shards([variable for variable in variables if variable not in self._weights]):
            for (variable, _), values in zip(group, session.run([shard for _, shard in group]), strict=True):
                content = xxhash.xxh3_128_hexdigest(values.tobytes())
                earlier_shards = self._weights.get(variable)
                self._weights[variable] = digest_of(earlier_shards, values.dtype.name, values.shape, content)


@dataclass(eq=False)
class OpenCacheHook(v1.train.SessionRunHook):
    """Opens the cache even for a start that takes no step, so that its final scores have the same last digits."""

    cache: FrozenCache
    context: TrainingContext

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self.cache.advance(session, self.context.progress.step)


def _compute(
    session: v1.Session, split: Split, outputs: Sequence[FrozenOutput], step: Feed, indices: np.ndarray
) -> list[list[np.ndarray]]:
    return session.run([output.computation.tensors for output in outputs], split.feed(indices) | step)


def _remembered(key: str, find: Callable[[], Packing | None]) -> Packing | None:
    """Finding a packing computes some examples, so it is cached too, and a sweep's other jobs compute nothing."""
    store = RecordStore(_KIND, digest_of(_FORMAT, _machine(), key), 0, MOST_BYTES_OF_ALL_RUNS)
    if records := store.read([0]):
        return Packing.from_bytes(records[0])
    if packing := find():
        store.write({0: packing.to_bytes()})
    return packing


def _groups_of_shards(variables: Sequence[Variable]) -> Iterator[list[tuple[Variable, Tensor]]]:
    """As many at a time as is safe for memory, because TensorFlow goes over the whole graph for each new fetch."""
    group, size = list[tuple[Variable, Tensor]](), 0
    for variable in variables:
        for shard in variable.shards:
            group.append((variable, shard.variable))
            size += variable.spec.bytes // len(variable.shards)
            if size >= _BYTES_PER_READ:
                yield group
                group, size = [], 0
    if group:
        yield group


def _machine() -> Mapping[str, Any]:
    """All else that decides the last digits. Machines with other processors may share one cache."""
    processor = [platform.machine(), platform.processor(), *processor_facts("model name|flags|Features|CPU part")]
    return numerical_environment() | {"processor": processor, "switches": numerical_switches()}
