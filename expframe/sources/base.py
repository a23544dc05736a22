"""The protocol of weight sources, and the description of the variables that they fill."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from expframe.config.model import ComponentConfig, InitConfig, RunPart
from expframe.core import UserError, format_shape
from expframe.data.corpus import Corpus
from expframe.data.fields import TokenField
from expframe.data.vocabulary import Vocabulary

# Random initial weights are drawn block by block, so changing this changes them.
_VALUES_IN_A_BLOCK = 1 << 22

Blocks = Iterator[np.ndarray]
"""A variable's value as consecutive runs of rows, each small enough to hold in memory beside it."""


@dataclass(frozen=True)
class VariableSpec:
    """All that is known of a variable before it has a value. Its name is `<component>/<local_name>`."""

    component: str
    local_name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    vocabulary: Vocabulary | None = None
    """What its rows stand for, if they stand for tokens."""
    is_table: bool = False
    """Whether it may be of any size, and is filled and updated row by row."""
    trainable: bool = True
    is_adapter: bool = False
    """Whether `lora` added it. No source fills it, as an adapter always begins anew."""

    @property
    def name(self) -> str:
        return f"{self.component}/{self.local_name}"

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def row_ranges(self) -> Iterator[range]:
        """The rows of each block."""
        rows = max(1, _VALUES_IN_A_BLOCK // max(1, math.prod(self.shape[1:])))
        return (range(start, min(start + rows, self.shape[0])) for start in range(0, self.shape[0], rows))

    def shape_error(self, key: str, source: str, shape: Sequence[int]) -> UserError:
        return UserError(f"{key}: {self.name} is {format_shape(self.shape)}, and {source} is {format_shape(shape)}.")

    def random(self, seed: int) -> np.random.Generator:
        """A stream that depends on the seed and this variable's name, and on nothing else in the model."""
        return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:8], "big")])


@dataclass(frozen=True)
class WeightAssignment:
    """The variables of one component that a source will fill, by name. No weight is read until it is asked for."""

    weights: Mapping[str, Callable[[], Blocks]]
    record: dict[str, Any]
    """For run.json. Its `summary` is shown to the user."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """An error for each variable that the source should have filled, which is raised unless another source does."""
    new_rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The rows of each variable that stand for words which the source lacks, and which it draws at random."""


@dataclass(frozen=True)
class RowAssignment:
    """Some rows of a table that a source will fill, while the others come from an earlier run."""

    rows: np.ndarray
    """In ascending order."""
    take: Callable[[np.ndarray], np.ndarray]
    """The values for some places in `rows`."""
    record: dict[str, Any]

    def over(self, blocks: Blocks) -> Blocks:
        """The table's blocks, with these rows overwritten in place."""
        start = 0
        for block in blocks:
            places = np.arange(*np.searchsorted(self.rows, [start, start + len(block)]))
            block[self.rows[places] - start] = self.take(places)
            start += len(block)
            yield block


class WeightSource(ABC):
    """One source of initial weights for one component, on a first run.

    It is opened before the graph is built, so that it can add words to a vocabulary and give a table its shape.
    Once the variables exist, `supply` checks them against what it holds.
    """

    setting: ClassVar[str]
    """The key of `init` that names it."""
    takes_hub_models: ClassVar[bool] = False
    """Whether that key may name a model on the Hugging Face hub."""
    is_fallback: ClassVar[bool] = False
    """Whether it is asked only for the variables that the component's other sources leave."""

    def __init__(self, name: str, component: ComponentConfig, corpus: Corpus, seed: int, folder: Path) -> None:
        """`folder` is where the component keeps its own files, once it has been built."""
        self.key, self.init = f"model.{name}.init.{self.setting}", component.init
        self.corpus, self.seed, self.folder = corpus, seed, folder

    @classmethod
    def recognise(cls, component: ComponentConfig) -> bool:
        """Whether a component's config names a source of this kind."""
        return bool(getattr(component.init, cls.setting))

    @classmethod
    def locations(cls, init: InitConfig) -> dict[str, str]:
        """The files that must exist before the corpus is read, by their key in `init`."""
        return {"word_list": init.word_list} if init.word_list else {}

    def extend_vocabulary(self, vocabulary: Vocabulary, count: int | Literal["all"]) -> Vocabulary | None:
        """The vocabulary with the source's first words after its own, or None if the source has no words to give."""
        return None

    def earlier_fields(self) -> list[tuple[RunPart, TokenField]]:
        """If the source is a run: its fields whose tokens are the rows of what it has for this component."""
        return []

    @abstractmethod
    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        """The shape of what it has for the table of this name."""

    @abstractmethod
    def supply(self, variables: list[VariableSpec]) -> WeightAssignment: ...
