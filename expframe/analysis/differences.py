"""The examples on which two models differ most."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from expframe.analysis.predictions import Predictions
from expframe.analysis.tables import EXAMPLES, Table, example_table, number


@dataclass(frozen=True)
class Wins:
    """The examples on which one of two models does better than the other."""

    indices: np.ndarray
    """The clearest first."""
    table: Table


def find_wins(first: Predictions, second: Predictions) -> Iterator[Wins]:
    """A's and then B's. A class is right or wrong, a text is judged by its chrF, and a number by its error."""
    if first.are_texts:
        title, measure, sign = "{} is closer to the answer", "sentence chrF", 1
        values = first.sentence_chrf(), second.sentence_chrf()
    elif first.are_numbers and second.are_numbers:
        title, measure, sign = "{} is closer to the answer", "absolute error", -1
        values = first.absolute_errors(), second.absolute_errors()
    else:
        title, measure, sign = "Only {} is right", "", 1
        values = first.are_right().astype(float), second.are_right().astype(float)
    rivals, lead_of_a = {"A": first.predicted, "B": second.predicted}, sign * (values[0] - values[1])
    for name, lead, loser in (("A", lead_of_a, second), ("B", -lead_of_a, first)):
        # Among equal leads, the loser's most confident mistakes come first.
        order = np.lexsort([[-(score or 0) for score in loser.scores], -lead])
        indices = order[lead[order] > 0]
        columns = first.lines(shown := indices[:EXAMPLES], rivals)
        for rival, side in zip(rivals, values, strict=True) if measure else ():
            columns[f"{measure} of {rival}"] = list(map(number, side[shown]))
        yield Wins(indices, example_table(title.format(name), f"{len(indices):,} of {len(first):,} examples", columns))
