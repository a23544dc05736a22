"""A column's examples as rows of a vocabulary."""

from functools import cached_property
from itertools import chain

import numpy as np

from expframe.data.columns import TokenColumn, blocks
from expframe.data.vocabulary import Vocabulary


class IdColumn:
    """Each of the column's types stands for a run of ids: one, or a word's subwords."""

    def __init__(self, column: TokenColumn, vocabulary: Vocabulary) -> None:
        self._column = column
        self._pad = vocabulary.special("pad") if "pad" in vocabulary.specials else vocabulary.unknown
        if vocabulary.subwords is None:
            self._ids, self._sizes = vocabulary.lookup(column.types), np.ones(len(column.types), np.int64)
        else:
            runs = vocabulary.subwords.split(column.types)
            self._ids = np.fromiter(chain.from_iterable(runs), np.int32)
            self._sizes = np.fromiter(map(len, runs), np.int64)
        self._starts = np.cumsum(self._sizes) - self._sizes

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of ids in each example."""
        column = self._column
        if (self._sizes == 1).all():
            return column.lengths
        lengths = np.empty(len(column), np.int32)
        for block in blocks(len(column), len(column.ids)):
            offsets = column.offsets[block.start : block.stop + 1]
            before = np.r_[0, np.cumsum(self._sizes[column.ids[offsets[0] : offsets[-1]]])]
            lengths[block] = np.diff(before[offsets - offsets[0]])
        return lengths

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """[rows, time], with at least one column so that no loop in the graph is empty."""
        column, lengths = self._column, self.lengths[rows]
        types = column.ids[_runs(column.offsets[rows], column.lengths[rows])]
        real = np.arange(max(1, lengths.max())) < lengths[:, None]
        batch = np.full(real.shape, self._pad, np.int32)
        batch[real] = self._ids[_runs(self._starts[types], self._sizes[types])]
        return batch


def _runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges of these starts and sizes, one after another."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
