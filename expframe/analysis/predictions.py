"""What one head has predicted for each example of a split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import sacrebleu

from expframe.analysis.tables import Cell, as_line
from expframe.data.references import all_references

ANSWER, PREDICTION, SCORE = "answer", "prediction", "score"

# Words that are shown on each side of wrong tags.
_CONTEXT = 4


@dataclass(frozen=True)
class Predictions:
    """Parallel lists with an item for each example. Values are in the form that `Run.predict` gives."""

    inputs: Mapping[str, Sequence[Any]]
    """By field."""
    answers: Sequence[Any]
    predicted: Sequence[Any]
    scores: Sequence[float | None]
    """The log-probability of each prediction, if the head gives one."""
    are_classes: bool = False
    """Whether the answers are labels, sets of labels or tags, and not texts or numbers."""

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def are_texts(self) -> bool:
        return not self.are_classes and isinstance(self.answers[0], str)

    @property
    def are_numbers(self) -> bool:
        """Whether each answer is a number or an array, and each prediction has as many numbers."""
        answer = self.answers[0]
        is_numeric = not self.are_classes and isinstance(answer, int | float | np.ndarray | np.number)
        return is_numeric and all(np.size(predicted) == np.size(answer) for predicted in self.predicted)

    @cached_property
    def answer_columns(self) -> dict[str, Sequence[Any]]:
        """`answer` has the first references, `answer_2` any second ones, and so on."""
        columns = enumerate(zip_longest(*map(all_references, self.answers)), 1)
        return {ANSWER if number == 1 else f"{ANSWER}_{number}": column for number, column in columns}

    @property
    def input_columns(self) -> dict[str, Sequence[Any]]:
        """The inputs, under names that leave room for the columns beside them."""
        taken = (*self.answer_columns, PREDICTION, SCORE)
        return {f"data.{name}" if name in taken else name: values for name, values in self.inputs.items()}

    def records(self) -> list[dict[str, Any]]:
        """For each example: its inputs, answer, prediction and score, and then any further references."""
        columns = {**self.input_columns, ANSWER: self.answers, PREDICTION: self.predicted, SCORE: self.scores}
        columns |= self.answer_columns
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def lines(self, indices: Iterable[int], rivals: Mapping[str, Sequence[Any]] | None = None) -> dict[str, list[Cell]]:
        """By column, some examples as short lines. `rivals` are columns of predictions to show in place of its own."""
        inputs, outputs = self.input_columns, {ANSWER: self.answers, **(rivals or {PREDICTION: self.predicted})}
        columns: dict[str, list[Cell]] = {name: [] for name in (*inputs, *outputs)}
        for index in indices:
            given, compared = ([column[index] for column in side.values()] for side in (inputs, outputs))
            row = _around_wrong_tags(given, compared) or [*given, *compared]
            for cells, value in zip(columns.values(), row, strict=True):
                cells.append(as_line(value))
        return columns

    def are_right(self) -> np.ndarray:
        """Whether each prediction equals its answer, or one of its references, in full."""
        pairs = zip(self.predicted, map(all_references, self.answers), strict=True)
        return np.array([any(np.all(predicted == one) for one in references) for predicted, references in pairs], bool)

    def absolute_errors(self) -> np.ndarray:
        """For numbers. Of an array, the mean over its elements."""
        predicted, answers = (
            np.reshape(side, (len(self), -1)).astype(float) for side in (self.predicted, self.answers)
        )
        return np.abs(predicted - answers).mean(1)

    def sentence_chrf(self) -> np.ndarray:
        """For texts. Unlike BLEU, chrF tells single sentences apart, and needs no tokenizer."""
        scorer, pairs = sacrebleu.CHRF(), zip(self.predicted, self.answers, strict=True)
        return np.array([scorer.sentence_score(predicted, all_references(answer)).score for predicted, answer in pairs])


def _around_wrong_tags(inputs: Sequence[Any], tags: Sequence[Any]) -> list[Any] | None:
    """The inputs and the lists of tags, cut down to where those differ. None if they are not tags of one length.

    In a text, each stretch of such words stands in brackets. The tags of one stretch are apart from the next by a bar.
    """
    if not all(isinstance(some, list) and len(some) == len(tags[0]) for some in tags):
        return None
    differ = np.array([len(set(column)) > 1 for column in zip(*tags, strict=True)], bool)
    stretches = np.flatnonzero(np.diff(np.r_[False, differ, False])).reshape(-1, 2)

    def marked(value: Any) -> Any:
        words = value.split() if isinstance(value, str) else value
        if not isinstance(words, list) or len(words) != len(differ) or not differ.any():
            return value
        words = list(map(str, words))
        for start, end in stretches:
            words[start] = f"[{words[start]}"
            words[end - 1] += "]"
        first, last = max(0, stretches[0, 0] - _CONTEXT), stretches[-1, 1] + _CONTEXT
        return [*(["…"] if first else []), *words[first:last], *(["…"] if words[last:] else [])]

    cut = (" | ".join(as_line(some[start:end]) for start, end in stretches) for some in tags)
    return [*map(marked, inputs), *cut]
