"""Deals examples into the folds of a cross-validation, so that each fold has about the same mix of answers."""

import heapq
from collections.abc import Iterator

import numpy as np

from expframe.config.data import DataConfig
from expframe.core import UserError, listing
from expframe.data.columns import ArrayColumn, Examples, TokenColumn
from expframe.data.fields import Field, declare_fields
from expframe.data.findings import Finding


def assign_folds(examples: Examples, data: DataConfig, folds: int) -> np.ndarray:
    """The fold of each example. Stored runs rely on it, so the outcome for given examples must never change."""
    inputs = examples.fingerprints(data.identifying) if data.keep_copies_together else np.arange(len(examples))
    # A group is what stays together: one example, or all its copies.
    _, firsts, group_of, sizes = np.unique(inputs, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < folds:
        raise UserError(_too_few(examples, len(sizes), folds))
    strata = _strata(examples, data, folds)[firsts]
    # NumPy promises this generator's stream for ever. Large groups go first, so that small ones can even out the folds.
    order = np.lexsort([np.random.RandomState(data.split_seed).permutation(len(sizes)), -sizes, strata])
    fold_of, totals = np.empty(len(sizes), np.int64), [0] * folds
    for groups in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        # The next group goes to the fold that has the least of this stratum, and then the least in all.
        heap = sorted((0, total, fold) for fold, total in enumerate(totals))
        for group, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            share, _, fold = heap[0]
            fold_of[group] = fold
            totals[fold] += size
            heapq.heapreplace(heap, (share + size, totals[fold], fold))
    return fold_of[group_of]


def check_rare_classes(examples: Examples, data: DataConfig, folds: int) -> Iterator[Finding]:
    """Warns of the classes that too few examples have for every fold to get one."""
    for field in _answers(data):
        if field.holds_classes and isinstance(column := examples.columns[field.name], TokenColumn):
            counts = zip(_examples_by_class(column, examples.rows).tolist(), column.types, strict=True)
            if rare := [f"{name!r:.40} ({count:,})" for count, name in sorted(counts) if 0 < count < folds]:
                yield Finding(
                    f"field {field.name} has classes with fewer examples than data.folds={folds}, so some folds are "
                    f"scored without them: {listing(rare, 5)}.",
                    "odd_classes",
                )


def _strata(examples: Examples, data: DataConfig, folds: int) -> np.ndarray:
    """A number for each example, shared by those that are to be spread evenly. It follows the most telling answer."""
    for field in sorted(_answers(data), key=lambda field: (not field.is_label, not field.holds_classes)):
        column = examples.columns[field.name]
        if field.holds_classes and isinstance(column, TokenColumn):
            return _rarest_classes(column, examples.rows)
        if field.is_scalar and isinstance(column, ArrayColumn):
            ranks = np.argsort(np.argsort(column.values[examples.rows].ravel(), kind="stable"))
            return ranks // folds
    return np.zeros(len(examples), np.int64)


def _rarest_classes(column: TokenColumn, rows: np.ndarray) -> np.ndarray:
    """For each example, the rank of its rarest class, from the rarest of all. Those without a class rank last."""
    ranks = np.argsort(np.lexsort([np.array(column.types, str), _examples_by_class(column, rows)]))
    rarest = np.full(len(column), len(ranks))
    np.minimum.at(rarest, _row_of_each_token(column), ranks[column.ids])
    return rarest[rows]


def _examples_by_class(column: TokenColumn, rows: np.ndarray) -> np.ndarray:
    """For each of the column's types, how many of these examples have it."""
    holders, classes = _row_of_each_token(column), max(1, len(column.types))
    pairs = np.unique((holders * classes + column.ids)[np.isin(holders, rows)])
    return np.bincount(pairs % classes, minlength=len(column.types))


def _row_of_each_token(column: TokenColumn) -> np.ndarray:
    return np.repeat(np.arange(len(column)), column.lengths)


def _answers(data: DataConfig) -> list[Field]:
    return [field for field in declare_fields(data).values() if field.config.answer]


def _too_few(examples: Examples, groups: int, folds: int) -> str:
    files = listing([layout.file for layout in examples.origin.layouts])
    held = f"{len(examples):,} example{'' if len(examples) == 1 else 's'}"
    if groups < len(examples):
        held += f", which data.keep_copies_together joins into {groups:,}"
    place = f"data.train ({files})" if files else "data.train"
    return f"data.folds={folds} needs an example for each fold, and {place} holds {held}. Lower data.folds."
