"""The training and dev examples of a run."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from expframe.config.data import DataConfig
from expframe.core import UserError, say, warn
from expframe.data.columns import Examples
from expframe.data.fields import declare_fields, token_fields
from expframe.data.reading import read_split


@dataclass(frozen=True)
class Corpus:
    """The usable training examples, and a dev set that is read from its own files or split off them."""

    data: DataConfig
    train: Examples
    dev: Examples

    @classmethod
    def read(cls, data: DataConfig) -> "Corpus":
        if not data.train:
            wanted = " ".join(f"data.train.{name}=FILE" for name in data.fields)
            raise UserError(f"there is no training data. Add {wanted} to the command.")
        train = _drop_unusable(read_split(data, "train"), data.max_length)
        for field in declare_fields(data).values():
            for warning in field.warnings(train):
                warn(warning)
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
        for field in token_fields(declare_fields(self.data)).values():
            if field.owner == owner:
                counts.update(field.column(self.train).counts(self.train.rows))
        return counts


def _drop_unusable(examples: Examples, max_length: int) -> Examples:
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
