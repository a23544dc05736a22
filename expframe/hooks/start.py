"""The three ways in which a session gets its values. Exactly one of them is the first hook."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from expframe.core.console import say, warn
from expframe.core.errors import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graph.checkpoints import DamagedCheckpoint, Saver
from expframe.graph.variables import Variable, fill_all
from expframe.hooks.base import Hook
from expframe.hooks.training import Steering
from expframe.sources.base import Blocks


class _Start(Hook):
    def begin(self) -> None:
        self._new_step = v1.placeholder(tf.int64, [])
        self._set_step = v1.train.get_or_create_global_step().assign(self._new_step, read_value=False)

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._training.step, history = self._fill(session)
        self._training.folder.history.rewind(history)
        session.run(self._set_step, {self._new_step: self.step})

    def _fill(self, session: v1.Session) -> tuple[int, int]:
        """Sets every variable, and returns the step and the mark in the history to go on from."""
        raise NotImplementedError


class Initialise(_Start):
    """A first run: pretrained values where there are any, and new ones elsewhere."""

    def __init__(
        self,
        variables: Sequence[Variable],
        optimizer_state: Sequence[Variable],
        pretrained: Mapping[str, Callable[[], Blocks]],
    ) -> None:
        self._variables = variables
        self._optimizer_state = optimizer_state
        self._pretrained = pretrained

    def _fill(self, session: v1.Session) -> tuple[int, int]:
        def values(variable: Variable) -> Blocks:
            source = self._pretrained.get(variable.spec.name)
            return source() if source else variable.new_values(self._training.config.seed)

        fill_all(session, ((variable, values(variable)) for variable in self._variables))
        session.run([shard.variable.initializer for variable in self._optimizer_state for shard in variable.shards])
        return 0, 0


class Fork(_Start):
    """A first run from another's checkpoint. What that run's evaluations decided is left behind."""

    def __init__(self, saver: Saver, optimizer_state: Sequence[Variable], prefix: Path, step: int) -> None:
        self._saver = saver
        self._optional = {variable.spec.name for variable in optimizer_state}
        self._prefix = prefix
        self._first_step = step
        # Another optimizer counts a variable's updates from zero, or Adam would skip its bias correction.
        anew = {name.rpartition("/")[0] for name in saver.check(prefix, self._optional)}
        self._anew = [variable for variable in optimizer_state if variable.spec.name.rpartition("/")[0] in anew]

    def _fill(self, session: v1.Session) -> tuple[int, int]:
        self._saver.restore(session, self._prefix, self._optional)
        for variable in self._anew:
            variable.allocate(session)
        return self._first_step, 0


class Restore(_Start):
    """Continues from the newest checkpoint that reads back whole."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver

    def _fill(self, session: v1.Session) -> tuple[int, int]:
        training, damaged = self._training, dict[int, str]()
        checkpoints = training.folder.checkpoints
        for step in reversed(checkpoints.steps()):
            try:
                state = self._saver.restore(session, checkpoints.prefix(step))
            except DamagedCheckpoint as error:
                damaged[step] = error.why
                continue
            # One whose index is gone is no longer listed, but its other files may be there.
            if (lost := training.manifest.step or 0) > step and lost not in damaged:
                damaged[lost] = "its index is missing"
            for bad, why in damaged.items():
                aside = checkpoints.set_aside(bad)
                fate = f"is damaged ({why}). It is kept in {aside}" if aside else "is missing"
                warn(f"the checkpoint of step {bad:,} {fate}")
            training.steering, training.hook_states = Steering(**state["steering"]), state["hooks"]
            say(f"Restored step {step:,} in {training.folder}; pretrained sources not read")
            return step, state["history"]
        found = "".join(f"\n  step {step:,}: {why}" for step, why in damaged.items())
        raise UserError(
            f"{training.folder} has been trained, but no checkpoint in it can be read. Copy its checkpoints back from "
            f"a backup, or add restart=true to begin anew.{found}"
        )
