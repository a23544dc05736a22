"""The first hook, which fills a new session's variables in one of three ways: initialise, fork or restore."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from expframe.core import UserError, say, tf, v1, warn
from expframe.core.devices import describe_device
from expframe.graph import DamagedCheckpoint, Model, Saver, Variable, fill_all
from expframe.graph.checkpoints import read_tensor, stored_tensors
from expframe.hooks.context import TrainingContext
from expframe.runs import Manifest, RunFolder
from expframe.sources.base import Blocks, VariableSpec
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.sources.fork import GrowRows

T = TypeVar("T")


@dataclass(frozen=True)
class SavedState:
    """What a checkpoint holds besides variables and its step. The field names are keys of the stored JSON."""

    steering: dict[str, Any] = field(default_factory=dict)
    """The evaluation hook's `Steering`."""
    hooks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """An entry for each hook that has state, which that hook keeps up to date in place."""
    history: int = 0
    """The number of lines in metrics.jsonl."""


Loader = Callable[[v1.Session], tuple[int, SavedState]]
"""Sets every variable, and returns the step and the state that training begins from."""


@dataclass(eq=False)
class StartHook(v1.train.SessionRunHook):
    """Fills the variables and records the start in run.json. Later hooks take their initial state from it."""

    context: TrainingContext
    load: Loader
    first_run: bool
    command: Sequence[str]
    setup: Mapping[str, Any]
    step: int = 0
    state: SavedState = field(default_factory=SavedState)

    def begin(self) -> None:
        self._new_step = v1.placeholder(tf.int64, [])
        self._set_step = v1.train.get_or_create_global_step().assign(self._new_step, read_value=False)

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        folder, manifest = self.context.folder, self.context.manifest
        self.step, saved = self.load(session)
        self.state = self.state if self.first_run else saved  # A new run keeps what hooks have stored in `begin`.
        folder.history.rewind(self.state.history)
        session.run(self._set_step, {self._new_step: self.step})
        manifest.record_start("first_run" if self.first_run else "restore", self.step, self.command, self.setup)
        folder.write_manifest(manifest)
        if (precision := self.setup["precision"]) != "float32":
            say(f"Multiplying in {precision}")
        if (replicas := (self.setup["cluster"] or {}).get("replicas", 1)) > 1:
            say(f"{replicas:,} replicas of the model share each batch, by all-reduce")


def initialise(
    model: Model, optimizer_state: list[Variable], pretrained: Mapping[str, Callable[[], Blocks]], session: v1.Session
) -> tuple[int, SavedState]:
    """A first run: pretrained weights where there are any, and each variable's initializer elsewhere."""

    def initial_weights(variable: Variable) -> Blocks:
        source = pretrained.get(variable.spec.name)
        return source() if source else variable.initial_weights(model.config.seed)

    fill_all(session, ((variable, initial_weights(variable)) for variable in model.variables.values()))
    session.run([shard.variable.initializer for variable in optimizer_state for shard in variable.shards])
    return 0, SavedState()


class _ForkedCheckpoint:
    """A first run from another run's checkpoint, without that run's best score, patience or hook state."""

    def __init__(
        self, saver: Saver, optimizer_state: list[Variable], grow: Mapping[str, GrowRows], prefix: Path, seed: int
    ) -> None:
        self._saver, self._grow, self._prefix, self._seed = saver, grow, prefix, seed
        shapes, dtypes = stored_tensors(prefix)
        # A fork may add `lora`. Its adapters begin as on a first run, and so change nothing yet.
        self._new = [
            variable
            for variable in saver.variables
            if variable.spec.is_adapter and variable not in optimizer_state and variable.spec.name not in shapes
        ]
        # Where the parent had another optimizer, all of a variable's optimizer state is reset. If its count of updates
        # were kept, Adam would skip its bias correction.
        owners = {_owner(slot) for slot in optimizer_state if slot.spec.name not in shapes}
        self._to_reset = [slot for slot in optimizer_state if _owner(slot) in owners]
        self._grown = [
            variable
            for variable in saver.variables
            if variable not in self._to_reset
            and _has_grown(variable.spec, shapes.get(variable.spec.name))
            and dtypes[variable.spec.name] == tf.as_dtype(variable.spec.dtype)
        ]
        self._skipped = {variable.spec.name for variable in (*self._grown, *self._new, *self._to_reset)}
        saver.check(prefix, self._skipped)

    def load(self, session: v1.Session) -> None:
        self._saver.restore(session, self._prefix, self._skipped)
        fill_all(session, ((variable, self._with_new_rows(variable)) for variable in self._grown))
        fill_all(session, ((variable, variable.initial_weights(self._seed)) for variable in self._new))
        for slot in self._to_reset:
            slot.allocate(session)

    def _with_new_rows(self, variable: Variable) -> Blocks:
        """The parent's rows, and then the new ones. An optimizer's slots get zeros, as that is their initializer."""
        kept = read_tensor(self._prefix, variable.spec.name)
        if grow := self._grow.get(variable.spec.name):
            yield from grow(kept)
            return
        start = 0
        for block in variable.initial_weights(self._seed):
            old = kept[start : start + len(block)]
            yield np.concatenate([old, block[len(old) :].astype(kept.dtype)])
            start += len(block)


def _owner(slot: Variable) -> str:
    return slot.spec.name.rpartition("/")[0]


def _has_grown(spec: VariableSpec, stored: list[int] | None) -> bool:
    """Whether a variable has gained rows, as it does when a fork appends new words or classes to its vocabulary."""
    if spec.vocabulary is None or not stored:
        return False
    return stored[0] < spec.shape[0] and tuple(stored[1:]) == spec.shape[1:]


def fork(
    saver: Saver,
    optimizer_state: list[Variable],
    grow: Mapping[str, GrowRows],
    parent: RunFolder,
    manifest: Manifest,
    seed: int,
    only_step: int | None = None,
) -> Loader:
    """Forks the parent's newest checkpoint that can be read in full, and records its step. The parent is only read.

    A variable that has gained rows gets them from `grow`, or else from its initializer. With `only_step`, that step is
    taken in place of the newest.
    """
    recorded_step, advice = parent.manifest().step or 0, "leave out fork_from"

    def at(step: int) -> _ForkedCheckpoint:
        return _ForkedCheckpoint(saver, optimizer_state, grow, parent.checkpoints.prefix(step), seed)

    def load_only_step(session: v1.Session) -> tuple[int, SavedState]:
        assert only_step is not None
        at(only_step).load(session)
        return only_step, SavedState()

    def load(session: v1.Session) -> tuple[int, SavedState]:
        step, _, damaged = _newest_intact(parent, recorded_step, lambda step: at(step).load(session), advice)
        for lost, why in damaged.items():
            warn(f"step {lost:,} of {parent} is damaged ({why}), so the fork begins from step {step:,}.")
        manifest.record_fork_step(step)
        manifest.record_inputs({"fork_from": {"": CheckpointReader(str(parent.checkpoints.prefix(step))).checksum()}})
        return step, SavedState()

    if only_step is not None:
        return load_only_step
    # Weights of another model are refused now, before anything is written.
    manifest.record_fork_step(_newest_intact(parent, recorded_step, at, advice)[0])
    return load


def restore(saver: Saver, folder: RunFolder, recorded_step: int, session: v1.Session) -> tuple[int, SavedState]:
    """Continues from the newest checkpoint that can be read in full. `recorded_step` is the one in run.json."""
    checkpoints = folder.checkpoints
    step, state, damaged = _newest_intact(
        folder, recorded_step, lambda step: saver.restore(session, checkpoints.prefix(step)), "add restart=true"
    )
    for lost, why in damaged.items():
        moved_to = checkpoints.set_aside(lost)
        problem = f"is damaged ({why}). It is kept in {moved_to}" if moved_to else "is missing"
        warn(f"the checkpoint of step {lost:,} {problem}")
    say(f"Restored step {step:,} in {folder}, on {describe_device()}; pretrained sources not read")
    return step, SavedState(state["steering"], state["hooks"], state["history"])


def _newest_intact(
    folder: RunFolder, recorded_step: int, read: Callable[[int], T], advice: str
) -> tuple[int, T, dict[int, str]]:
    """The newest step that `read` can read, what it gave, and what is wrong with each newer one."""
    damaged = dict[int, str]()
    for step in reversed(folder.checkpoints.steps()):
        try:
            result = read(step)
        except DamagedCheckpoint as error:
            damaged[step] = error.why
            continue
        # A checkpoint whose index is gone is no longer listed, but its other files may be there.
        if recorded_step > step:
            damaged.setdefault(recorded_step, "its index is missing")
        return step, result, damaged
    reasons = "".join(f"\n  step {step:,}: {why}" for step, why in damaged.items())
    raise UserError(
        f"{folder} has been trained, but no checkpoint in it can be read. Copy its checkpoints back from "
        f"a backup, or {advice} to begin anew.{reasons}"
    )
