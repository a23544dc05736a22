"""Scores by class, the confusion matrix and the most confident mistakes, for labels, sets of labels and tags."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from expframe.analysis.predictions import Predictions
from expframe.analysis.tables import EXAMPLES, NONE, Cell, Table, as_line, example_table, number
from expframe.metrics.classification import Counts, class_counts
from expframe.metrics.spans import are_span_tags, span_counts, spans

_LARGEST_MATRIX = 20
_MOST_CLASSES = 200
_OTHERS = "(others)"

Confusions = Counter[tuple[Any, Any]]
"""How often each pair of an answer and a prediction occurs. None is the side that has no label, or no span."""


def class_tables(predictions: Predictions) -> Iterator[Table]:
    predicted, answers = predictions.predicted, predictions.answers
    note = "rows are answers, and columns predictions"
    if isinstance(answers[0], frozenset):
        unit, counts, pairs = "label", class_counts(predicted, answers), map(_label_set_pairs, answers, predicted)
        note += "; a missed label counts against each label that was predicted in error"
    elif not isinstance(answers[0], list):
        unit, counts, pairs = "class", class_counts(predicted, answers), map(_tag_pairs, [answers], [predicted])
    elif list(map(len, answers)) != list(map(len, predicted)):
        unit, counts = "", {}  # A decoder has generated the tags, and there is no telling which belongs to which.
    elif are_span_tags(answers):
        unit, counts, pairs = "span type", span_counts(predicted, answers), map(_span_pairs, answers, predicted)
        note += f"; {NONE} where no span has the same ends"
    else:
        unit, counts, pairs = "tag", class_counts(predicted, answers), map(_tag_pairs, answers, predicted)
    if counts:
        yield _scores(unit, counts)
        yield from _confusion_tables(Counter(pair for some in pairs for pair in some), counts, note)
    yield _mistakes(predictions)


def _tag_pairs(answers: Sequence[Any], predicted: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(answers, predicted, strict=True))


def _span_pairs(answer: Sequence[Any], predicted: Sequence[Any]) -> list[tuple[Any, Any]]:
    expected, found = ({(start, end): kind for kind, start, end in spans(tags)} for tags in (answer, predicted))
    return [(expected.get(ends), found.get(ends)) for ends in expected | found]


def _label_set_pairs(answer: frozenset[Any], predicted: frozenset[Any]) -> list[tuple[Any, Any]]:
    wrong = product(answer - predicted or [None], predicted - answer or [None]) if answer != predicted else ()
    return [*((label, label) for label in answer & predicted), *wrong]


def _in_order(classes: Any) -> list[Any]:
    """Numbers by value, and then names."""
    return sorted(classes, key=lambda name: (isinstance(name, str), name))


def _by_mistakes(counts: Mapping[Any, Counts]) -> list[Any]:
    return sorted(
        _in_order(counts), key=lambda name: 2 * counts[name].right - counts[name].predicted - counts[name].actual
    )


def _scores(unit: str, counts: Mapping[Any, Counts]) -> Table:
    names, note = _in_order(counts), ""
    if len(names) > _LARGEST_MATRIX:
        names, note = _by_mistakes(counts)[:_MOST_CLASSES], "most mistakes first"
        note += f"; {len(names):,} of {len(counts):,}" if len(names) < len(counts) else ""
    rows: list[list[Cell]] = [
        [_name(name), *map(float, (count.precision, count.recall, count.f1)), count.actual, count.predicted]
        for name, count in zip(names, map(counts.__getitem__, names), strict=True)
    ]
    return Table(f"Scores by {unit}", "scores", [unit, "precision", "recall", "F1", "answers", "predicted"], rows, note)


def _confusion_tables(confusions: Confusions, counts: Mapping[Any, Counts], note: str) -> Iterator[Table]:
    shown = _in_order(_by_mistakes(counts)[:_LARGEST_MATRIX])
    has_others, has_none = len(shown) < len(counts), any(None in pair for pair in confusions)
    names = [*map(_name, shown), *([_OTHERS] if has_others else []), *([NONE] if has_none else [])]
    places = {name: place for place, name in enumerate(shown)} | {None: len(names) - 1}
    matrix = np.zeros((len(names), len(names)), int)
    for (answer, predicted), count in confusions.items():
        matrix[places.get(answer, len(shown)), places.get(predicted, len(shown))] += count
    rows: list[list[Cell]] = [[name, *row] for name, row in zip(names, matrix.tolist(), strict=True)]
    if has_others:
        note += f"; the {len(shown)} of {len(counts):,} with the most mistakes"
    yield Table("Confusion matrix", "confusion", ["answer", *names], rows, note)
    # Sets have no order, so ties are broken by name.
    wrong = sorted((-count, _name(one), _name(other)) for (one, other), count in confusions.items() if one != other)
    if has_others and wrong:
        rows = [[f"{answer} → {predicted}", -count] for count, answer, predicted in wrong[:EXAMPLES]]
        yield Table("Commonest confusions", "scores", ["answer → prediction", "times"], rows)


def _name(name: Any) -> str:
    return NONE if name is None else as_line(str(name))


def _mistakes(predictions: Predictions) -> Table:
    wrong, scores = np.flatnonzero(~predictions.are_right()), predictions.scores
    note = f"{len(wrong):,} of {len(predictions):,} examples have a mistake"
    if scores[0] is None:
        return example_table("First mistakes", note, predictions.lines(wrong[:EXAMPLES]))
    log_probabilities = np.array(scores)
    chosen = wrong[np.argsort(-log_probabilities[wrong], kind="stable")][:EXAMPLES]
    probabilities = [number(value) for value in np.exp(log_probabilities[chosen])]
    return example_table(
        "Most confident mistakes", note, predictions.lines(chosen) | {"its probability": probabilities}
    )
