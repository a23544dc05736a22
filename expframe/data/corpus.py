"""The training, dev and test examples of a run, and the ways to split the others off the training files."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from expframe.config.data import DataConfig
from expframe.core import UserError, say
from expframe.data.columns import Examples
from expframe.data.fields import Field, declare_fields, token_fields
from expframe.data.findings import report
from expframe.data.fingerprints import is_among
from expframe.data.folds import assign_folds, check_rare_classes
from expframe.data.origins import Precedent
from expframe.data.reading import read_split
from expframe.data.running_text import in_windows, running_text

ALL_FOLDS = "all_folds"
"""Among a run's digests, that of the examples which were dealt into folds. The runs of all folds share it."""


@dataclass(frozen=True)
class Corpus:
    """The usable training examples, a dev set that is read from its own files or split off them, and any test set."""

    data: DataConfig
    train: Examples
    dev: Examples
    test: Examples | None = None
    """From its own files, or the fold that is held out."""
    all_folds: Examples | None = None
    """In a cross-validation, the examples of every fold."""

    @classmethod
    def read(cls, data: DataConfig, literal: bool = False) -> "Corpus":
        """Reads all but the files of a test set. For `literal`, see `Precedent`."""
        if not data.train:
            wanted = " ".join(f"data.train.{name}=FILE" for name in data.fields)
            raise UserError(f"there is no training data. Add {wanted} to the command.")
        return cls.of(data, read_split(data, "train", Precedent(literal=literal)), literal)

    @classmethod
    def of(cls, data: DataConfig, examples: Examples, literal: bool = False) -> "Corpus":
        """The same, given all examples of the training files."""
        all_folds = fold = None
        if data.folds:
            # Long examples are dealt too. They are scored like any test example, and data.max_length moves no fold.
            all_folds = examples.select(~_is_empty(examples, data))
            fold = all_folds.select(assign_folds(all_folds, data, data.folds) == data.fold)
            report(check_rare_classes(all_folds, data, data.folds), data.allow)
            examples = examples.select(~np.isin(examples.rows, fold.rows))
        train = _drop_unusable(examples, data)
        corpus = cls(data, train, train, fold, all_folds)
        if data.dev:
            precedent = Precedent(literal=True) if literal else corpus.precedent
            return replace(corpus, dev=read_split(data, "dev", precedent))
        if len(train) < 2:
            held = f"one example beside fold {data.fold}" if data.folds else "one example"
            raise UserError(f"data.train holds {held}, too few to split off a dev set. Name one in data.dev.")
        return corpus.with_dev_rows(_draw_rows(data, train, np.ones(len(train), bool), _dev_size(data, train)))

    def with_test(self) -> "Corpus":
        if not self.data.test:
            return self
        if self.data.folds:
            raise UserError(
                "data.test cannot be given with data.folds, as each run's test set is its fold. Leave it out or, if "
                "YAML has it, add data.test=null. To score a trained fold on it, use mode=evaluate with data.test."
            )
        return replace(self, test=read_split(self.data, "test", self.precedent))

    def with_dev_rows(self, rows: np.ndarray) -> "Corpus":
        """With these rows of the training file as the dev set, and the rest of `train` and `dev` to train on."""
        usable = self._train_and_dev
        is_dev = np.isin(usable.rows, rows)
        return replace(self, train=usable.select(~is_dev), dev=usable.select(is_dev))

    def with_dev_of_fork(self, trained: np.ndarray, held_out: np.ndarray) -> "Corpus":
        """With a dev set that avoids what the parent trained on, unless that is everything.

        It has the parent's dev examples, and no more than their share of the new ones, so that the rest is learned.
        The arguments are the fingerprints of the inputs that the parent trained on, and that it held out.
        """
        usable = self._train_and_dev
        size, inputs = _dev_size(self.data, usable), usable.fingerprints(self.data.identifying)
        is_unseen = ~is_among(inputs, trained)
        if not is_unseen.any():
            return self
        was_dev = is_unseen & is_among(inputs, held_out)
        is_new = is_unseen & ~was_dev
        from_new = max(round(size * is_new.mean()), 0 if was_dev.any() else 1)
        parts = ((is_new, from_new), (was_dev, size - from_new))
        rows = [_draw_rows(self.data, usable, among, count) for among, count in parts if count and among.any()]
        return self.with_dev_rows(np.concatenate(rows))

    def in_windows(self, fields: Mapping[str, Field]) -> "Corpus":
        """The examples as the model is given them. Only a language model's differ from those that were read."""
        if not running_text(fields):
            return self
        test = None if self.test is None else in_windows(self.test, fields)
        return Corpus(self.data, in_windows(self.train, fields), in_windows(self.dev, fields), test)

    @property
    def usable(self) -> Examples:
        """The examples of the training files, with any that were split off."""
        return self._train_and_dev if self.all_folds is None else self.all_folds

    @property
    def _train_and_dev(self) -> Examples:
        """The training examples, with the dev set if it was split off them."""
        if self.data.dev or self.dev is self.train:
            return self.train
        return replace(self.train, rows=np.sort(np.r_[self.train.rows, self.dev.rows], kind="stable"))

    @property
    def precedent(self) -> Precedent:
        labels = [field for field in token_fields(declare_fields(self.data)).values() if field.is_label]
        classes = {field.name: tuple(sorted(field.column(self.train).types)) for field in labels}
        layouts = self.train.origin.layouts
        return Precedent(classes, layouts[0] if len(layouts) == 1 else None)

    @property
    def held_out(self) -> dict[str, Examples]:
        return {"dev": self.dev} | ({} if self.test is None else {"test": self.test})

    def digests(self) -> dict[str, str]:
        parts = {"train": self.train, "dev": self.dev, ALL_FOLDS: self.all_folds}
        return {name: examples.digest() for name, examples in parts.items() if examples is not None}

    def counts(self, owner: str) -> Counter[str]:
        """How often training holds each token, over the fields that use `owner`'s vocabulary."""
        counts: Counter[str] = Counter()
        for field in token_fields(declare_fields(self.data)).values():
            if field.owner == owner:
                counts.update(field.column(self.train).counts(self.train.rows))
        return counts


def _is_empty(examples: Examples, data: DataConfig) -> np.ndarray:
    """For each example, whether a field has no token. To have none of several possible labels is an answer."""
    empty, fields = np.zeros(len(examples), bool), declare_fields(data)
    for name, lengths in examples.lengths.items():
        if not fields[name].is_label_set:
            empty |= lengths == 0
    return empty


def _drop_unusable(examples: Examples, data: DataConfig) -> Examples:
    empty, overlong = _is_empty(examples, data), np.zeros(len(examples), bool)
    max_length, fields = data.max_length, token_fields(declare_fields(data))
    for name, lengths in examples.lengths.items():
        if name not in fields or not (fields[name].tokenizer.is_pretrained or fields[name].config.window):
            overlong |= lengths > max_length
    dropped = empty | overlong
    reasons = f"{empty.sum():,} empty, {(overlong & ~empty).sum():,} longer than data.max_length={max_length}"
    if dropped.all():
        raise UserError(f"data.train holds no usable example: {reasons}.")
    if dropped.any():
        say(f"Dropped {dropped.sum():,} of {len(examples):,} training examples: {reasons}")
    return examples.select(~dropped)


def _dev_size(data: DataConfig, examples: Examples) -> int:
    return max(1, min(data.dev_size, len(examples) // 10))


def _draw_rows(data: DataConfig, examples: Examples, is_eligible: np.ndarray, size: int) -> np.ndarray:
    # NumPy promises this generator's stream for ever, so a later version splits off the same examples.
    random = np.random.RandomState(data.split_seed)
    if not data.keep_copies_together:
        order = random.permutation(len(examples))
        return examples.rows[order[is_eligible[order]][:size]]
    inputs = examples.fingerprints(data.identifying)
    groups, sizes = np.unique(inputs[is_eligible], return_counts=True)
    if sizes[0] == len(examples):
        raise UserError("data.keep_copies_together: all examples have the same inputs, so no dev set can be split off.")
    order = random.permutation(len(groups))
    count = max(1, np.searchsorted(np.cumsum(sizes[order]), size, "right"))
    return examples.rows[is_among(inputs, groups[order[:count]])]
