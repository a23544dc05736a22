"""The training and dev examples of a run."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from expframe.config.data import DataConfig
from expframe.core.console import say, warn
from expframe.core.errors import UserError
from expframe.data.columns import Examples, TokenColumn
from expframe.data.reading import read_split


@dataclass(frozen=True)
class Corpus:
    data: DataConfig
    train: Examples
    dev: Examples

    @classmethod
    def read(cls, data: DataConfig) -> "Corpus":
        if not data.train:
            wanted = " ".join(f"data.train.{name}=FILE" for name in data.fields)
            raise UserError(f"there is no training data. Add {wanted} to the command.")
        train = _usable(read_split(data, "train"), data.max_length)
        _point_out_lookalikes(data, train)
        if data.dev:
            return cls(data, train, read_split(data, "dev"))
        if len(train) < 2:
            raise UserError("data.train holds one example, too few to split off a dev set. Name one in data.dev.")
        size = max(1, min(data.dev_size, len(train) // 10))
        # NumPy promises this generator's stream for ever, so a later version splits off the same examples.
        order = np.random.RandomState(data.split_seed).permutation(len(train))
        return cls(data, train.select(np.sort(order[size:])), train.select(np.sort(order[:size])))

    def digests(self) -> dict[str, str]:
        return {"train": self.train.digest(), "dev": self.dev.digest()}

    def counts(self, owner: str) -> Counter[str]:
        """How often training holds each token, over the fields that use `owner`'s vocabulary."""
        counts: Counter[str] = Counter()
        for name, column in self.train.columns.items():
            if owner == (self.data.fields[name].vocab.same_as or name) and isinstance(column, TokenColumn):
                counts.update(column.counts(self.train.rows))
        return counts


def _point_out_lookalikes(data: DataConfig, train: Examples) -> None:
    for name, column in train.columns.items():
        if data.fields[name].kind != "label" or not isinstance(column, TokenColumn):
            continue
        seen: dict[str, str] = {}
        for label in column.types:
            if (other := seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)) != label:
                warn(
                    f"field {name} has both {other!r} and {label!r}, which are two classes. If they should be one, "
                    f"correct the file; data.fields.{name}.lowercase=true joins those that differ in case."
                )
                break


def _usable(examples: Examples, max_length: int) -> Examples:
    empty, overlong = np.zeros((2, len(examples)), bool)
    for lengths in examples.lengths.values():
        empty |= lengths == 0
        overlong |= lengths > max_length
    dropped = empty | overlong
    reasons = f"{empty.sum():,} empty, {(overlong & ~empty).sum():,} longer than data.max_length={max_length}"
    if dropped.all():
        raise UserError(f"data.train holds no usable example: {reasons}.")
    if dropped.any():
        say(f"Dropped {dropped.sum():,} of {len(examples):,} training examples: {reasons}")
    return examples.select(~dropped)
