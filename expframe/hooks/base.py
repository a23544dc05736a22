"""The base class of hooks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from expframe.core.tensorflow import v1
from expframe.hooks.training import Training


class Hook(v1.train.SessionRunHook):
    """A `SessionRunHook` that knows its run. Its properties hold from `after_create_session` on."""

    _training: Training
    _name: str

    def _attach(self, training: Training, name: str) -> None:
        # Users' hooks may be frozen dataclasses.
        object.__setattr__(self, "_training", training)
        object.__setattr__(self, "_name", name)

    @property
    def state(self) -> dict[str, Any]:
        """JSON values that are saved with each checkpoint, and come back with it."""
        return self._training.hook_states.setdefault(self._name, {})

    @property
    def step(self) -> int:
        """The steps done, over all starts. In `after_run` it counts the one that has just run."""
        return self._training.step

    @property
    def loss(self) -> float:
        """The last step's loss."""
        return self._training.loss

    @property
    def evaluation(self) -> Mapping[str, float] | None:
        """In `after_run`, the dev figures if this step was evaluated."""
        return self._training.evaluation

    @property
    def first_run(self) -> bool:
        """False after a restore."""
        return self._training.first_run

    @property
    def run_path(self) -> Path:
        return self._training.folder.path

    def record(self, **figures: float) -> None:
        """Adds figures to metrics.jsonl and TensorBoard, under the split `hooks.<name>`. Call it once a step."""
        self._training.record(self._name, {name: float(value) for name, value in figures.items()})


def attach(hooks: Mapping[str, v1.train.SessionRunHook], training: Training) -> list[v1.train.SessionRunHook]:
    """Tells each hook of its run and of the name that its state is saved under."""
    for name, hook in hooks.items():
        if isinstance(hook, Hook):
            hook._attach(training, name)
    return list(hooks.values())
