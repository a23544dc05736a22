"""Finds where a model goes wrong, in the way that suits its kind of answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from expframe.analysis.classes import class_tables
from expframe.analysis.predictions import Predictions
from expframe.analysis.tables import EXAMPLES, Cell, Table, example_table, number
from expframe.metrics import MAE, ROUGE, ChrF, Metric
from expframe.metrics.translation import TextMetric, count_words, reference_streams

_BANDS = 5


def find_errors(predictions: Predictions, metrics: Mapping[str, Any]) -> list[Table]:
    """`metrics` are those that the run scores these predictions by. A kind of answer of a user's own has no tables."""
    if predictions.are_classes:
        return list(class_tables(predictions))
    if predictions.are_texts:
        return list(_text_tables(predictions, metrics))
    return list(_number_tables(predictions)) if predictions.are_numbers else []


def _text_tables(predictions: Predictions, metrics: Mapping[str, Any]) -> Iterator[Table]:
    chosen = {name: metric for name, metric in metrics.items() if isinstance(metric, TextMetric | ROUGE)}
    scorers = {name: _band_scorer(metric, predictions.answers) for name, metric in (chosen or {"chrf": ChrF()}).items()}
    lengths = np.array(list(map(count_words, predictions.answers)))

    def scores(predicted: Sequence[str], answers: Sequence[str]) -> list[float]:
        ratio = sum(map(count_words, predicted)) / max(1, sum(map(count_words, answers)))
        return [*(scorer(predicted, answers) for scorer in scorers.values()), ratio]

    rows = _rows_by_band(predictions, lengths, scores)
    note = "the length ratio is of the predictions' words to the answers'"
    yield Table("Scores by length", "scores", ["words in answer", "examples", *scorers, "length ratio"], rows, note)
    chrf, wrong = predictions.sentence_chrf(), np.flatnonzero(~predictions.are_right())
    if len(worst := wrong[np.argsort(chrf[wrong], kind="stable")][:EXAMPLES]):
        columns = predictions.lines(worst) | {"sentence chrF": list(map(number, chrf[worst]))}
        yield example_table(
            "Worst sentences", f"{len(wrong):,} of {len(predictions):,} differ from the answer", columns
        )


def _band_scorer(metric: TextMetric | ROUGE, whole: Sequence[str]) -> Metric:
    """BLEU chooses its tokenizer from the references, and every band must have that of the `whole` split."""
    if isinstance(metric, ROUGE):
        return metric
    scorer = metric._scorer(whole)
    return lambda predictions, references: scorer.corpus_score(predictions, reference_streams(references)).score


def _number_tables(predictions: Predictions) -> Iterator[Table]:
    if np.size(predictions.answers[0]) == 1:
        answers = np.ravel(predictions.answers)
        rows = _rows_by_band(predictions, answers, lambda *sides: [*map(np.mean, reversed(sides)), MAE()(*sides)])
        header = ["answer", "examples", "mean answer", "mean prediction", "mean absolute error"]
        yield Table("Errors by answer", "scores", header, rows)
    errors = predictions.absolute_errors()
    worst = np.argsort(-errors, kind="stable")[:EXAMPLES]
    columns = predictions.lines(worst) | {"absolute error": list(map(number, errors[worst]))}
    yield example_table("Largest errors", "", columns)


def _rows_by_band(
    predictions: Predictions, values: np.ndarray, scores: Callable[[list[Any], list[Any]], Sequence[float]]
) -> list[list[Cell]]:
    """Cuts the examples by `values` into bands of about equal size, and gives each one's range, size and scores."""
    edges = np.quantile(values, np.arange(1, _BANDS) / _BANDS, method="lower")
    bands, rows = np.searchsorted(edges, values), list[list[Cell]]()
    for members in (np.flatnonzero(bands == band) for band in np.unique(bands)):
        ends = dict.fromkeys(f"{end:.6g}" for end in (values[members].min(), values[members].max()))
        predicted, answers = (
            [side[index] for index in members.tolist()] for side in (predictions.predicted, predictions.answers)
        )
        rows.append([" to ".join(ends), len(members), *map(number, scores(predicted, answers))])
    return rows
