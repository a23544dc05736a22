"""Scores tag sequences by the spans that they mark, such as named entities and chunks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from expframe.metrics.classification import Average, CountingMetric, Counts, averaged, require_equal_lengths, tally

OUTSIDE = "O"

# BILOU's L and U are BIOES's E and S.
_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?", re.IGNORECASE)
_BEGINS, _ENDS = "BSU", "ESLU"
_NO_TYPE = "_"


class Span(NamedTuple):
    type: str
    start: int
    end: int
    """The position after its last word."""


def spans(tags: Sequence[Any]) -> list[Span]:
    """As conlleval reads them: a tag that cannot continue a span, such as an I after an O, begins one.

    That one rule covers IOB1, IOB2, IOE and BIOES. A tag that belongs to no such scheme is outside all spans.
    """
    found: list[Span] = []
    is_open = False
    for position, tag in enumerate(tags):
        if match := _TAG.fullmatch(str(tag)):
            prefix, kind = match[1].upper(), match[2] or _NO_TYPE
            continues = is_open and prefix not in _BEGINS and found[-1].type == kind
            found.append(Span(kind, found.pop().start if continues else position, position + 1))
        is_open = bool(match and match[1].upper() not in _ENDS)
    return found


def are_span_tags(sequences: Iterable[Sequence[Any]]) -> bool:
    """Whether tags are of a scheme such as IOB2, and not a class for each word, as parts of speech are."""
    matches = [_TAG.fullmatch(tag) for tag in {str(tag).upper() for tags in sequences for tag in tags} - {OUTSIDE}]
    return all(matches) or any(match and match[2] for match in matches)


def span_counts(
    predictions: Sequence[Any], references: Sequence[Any], mark_spans: bool | None = None
) -> dict[Any, Counts]:
    """For each type of span. A span is right if its type and both its ends are.

    Where the tags mark no spans, as parts of speech do not, each word but those tagged O is a span of its own.
    `mark_spans` says which it is, for a part of a corpus that is too small to tell.
    """
    if not all(isinstance(reference, list) for reference in references):
        raise ValueError("it scores tags, and the answers are none. Use F1, or another `head`.")
    read = spans if (are_span_tags(references) if mark_spans is None else mark_spans) else _single_words
    predicted, actual = set(), set()
    for number, (prediction, reference) in enumerate(zip(predictions, references, strict=True), 1):
        require_equal_lengths(number, prediction, reference)
        predicted |= {(number, span) for span in read(prediction)}
        actual |= {(number, span) for span in read(reference)}
    return tally(*(sorted(span.type for _, span in side) for side in (predicted & actual, predicted, actual)))


def _single_words(tags: Sequence[Any]) -> list[Span]:
    return [Span(str(tag), position, position + 1) for position, tag in enumerate(tags) if tag != OUTSIDE]


@dataclass(frozen=True)
class SpanF1(CountingMetric):
    """The F1 of whole spans, from 0 to 1, as conlleval and seqeval compute it for IOB1, IOB2 and BIOES.

    Where the tags mark no spans, as parts of speech do not, each word is a span of its own.
    """

    average: Average = "micro"
    """`micro` pools all spans, as conlleval does. `macro` is the mean over their types."""
    score: Literal["f1", "precision", "recall"] = "f1"
    """Give one of F1's two parts instead."""

    def counts(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[Any, Counts]:
        return span_counts(predictions, references)

    def from_counts(self, counts: Mapping[Any, Counts]) -> float:
        return averaged(counts, self.score, self.average)
