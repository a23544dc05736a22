"""Checks that a text and the text that answers it belong together: not swapped, not the same, and not shifted."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField, token_fields
from expframe.data.findings import Finding

_SAMPLED = 300
_WINDOW, _MOST_WINDOWS, _LARGEST_SHIFT = 100, 100, 5
_SOURCE_NAME, _TARGET_NAME = (
    re.compile(rf"(?<![a-z])({names})(?![a-z])") for names in ("src|source", "tgt|trg|target")
)


def check_pairs(corpus: Corpus, fields: Mapping[str, Field], splits: Mapping[str, Examples]) -> Iterator[Finding]:
    """`splits` has the examples of each split that has files."""
    samples = {split: examples.sample(_SAMPLED) for split, examples in splits.items()}
    for source, target in _pairs(fields):
        words = {split: [_words(field, sample) for field in (source, target)] for split, sample in samples.items()}
        for split, sample in samples.items():
            key = f"data.{split}: {source.name} and {target.name}"
            if identical := _find_identical(source, target, split, sample):
                yield identical
            elif _are_crossed(words[split], words["train"]):
                yield Finding(
                    f"{key} look swapped: each has the words that the other has in data.train. Exchange their files "
                    "in one of the two.",
                    "swapped",
                    refuses=True,
                )
            elif _are_named_crosswise(splits[split], source, target):
                yield Finding(f"{key} look swapped, going by the names of their files.", "swapped")
    yield from _check_alignment(fields, splits)


def check_scored_pairs(fields: Mapping[str, Field], split: str, examples: Examples) -> Iterator[Finding]:
    """Those checks that need no training data."""
    sample = examples.sample(_SAMPLED)
    yield from filter(None, (_find_identical(source, target, split, sample) for source, target in _pairs(fields)))
    yield from _check_alignment(fields, {split: examples})


def _find_identical(source: TokenField, target: TokenField, split: str, sample: Examples) -> Finding | None:
    share = sum(map(str.__eq__, source.references(sample), target.references(sample))) / len(sample)
    message = (
        f"data.{split}: {source.name} and {target.name} are identical in {share:.0%} of the examples, so the model has "
        "only to copy. Check that each has its own file or column."
    )
    return Finding(message, "identical") if share > 0.95 else None


def _check_alignment(fields: Mapping[str, Field], splits: Mapping[str, Examples]) -> Iterator[Finding]:
    for source, target in _pairs(fields):
        for split, examples in splits.items():
            # Those that were dropped from training count too, since a blank line is where a shift begins.
            lengths = [field.column(examples).lengths for field in (source, target)]
            where = examples.origin.where
            here, there = (np.flatnonzero((one == 0) & (other > 0)) for one, other in (lengths, lengths[::-1]))
            if len(here) and len(there) and len(examples.origin.layouts) > 1:
                yield Finding(
                    f"data.{split}: the files have blank lines at different places, so the pairs between those may be "
                    f"shifted: {len(here):,} from {where(here[0], source.name)}, and {len(there):,} from "
                    f"{where(there[0], target.name)}.",
                    "misaligned",
                )
            elif shift := _find_shift(*lengths):
                row, lines = shift
                yield Finding(
                    f"data.{split}: the pairs look shifted from about {where(row, source.name)}: the length of each "
                    f"{source.name} matches that of the {target.name} {abs(lines)} further "
                    f"{'down' if lines > 0 else 'up'}, and not that of its own. Look for a line that is missing or "
                    "split in two.",
                    "misaligned",
                )


def _pairs(fields: Mapping[str, Field]) -> list[tuple[TokenField, TokenField]]:
    texts = [field for field in token_fields(fields).values() if field.is_text]
    inputs = [field for field in texts if not field.config.answer]
    return [(inputs[0], field) for field in texts if field.config.answer and len(inputs) == 1]


def _words(field: TokenField, sample: Examples) -> list[str]:
    """Of the raw text, since the two fields' tokenizers may differ. Each Chinese character counts as a word."""
    return re.findall(r"[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]+", " ".join(field.references(sample)))


def _are_crossed(words: list[list[str]], training: list[list[str]]) -> bool:
    """Whether each side has mostly words that only the other side has in training."""
    source, target = map(set, training)
    only_source, only_target = source - target, target - source
    sides = (words[0], only_source, only_target), (words[1], only_target, only_source)
    return all(
        sum(word in other for word in side) > max(4 * sum(word in own for word in side), 0.3 * len(side), 4)
        for side, own, other in sides
    )


def _are_named_crosswise(examples: Examples, source: TokenField, target: TokenField) -> bool:
    layouts = (examples.origin.layout_of(field.name) for field in (source, target))
    roles = [
        [bool(layout and name.search(layout.file.lower())) for name in (_SOURCE_NAME, _TARGET_NAME)]
        for layout in layouts
    ]
    return roles == [[False, True], [True, False]]


def _find_shift(source: np.ndarray, target: np.ndarray) -> tuple[int, int] | None:
    """The first row of a window in which lengths correlate far better with a neighbour's, and how far off that is."""
    largest = min(_LARGEST_SHIFT, len(source) // 10)
    size = min(_WINDOW, len(source) - 2 * largest)
    if not largest:
        return None
    last = len(source) - largest - size
    starts = np.linspace(largest, last, min(_MOST_WINDOWS, 2 * (last - largest) // size + 2)).astype(int)
    rows, shifts = starts[:, None] + np.arange(size), np.arange(-largest, largest + 1)
    correlations = (_standardised(source[rows]) * _standardised(target[rows + shifts[:, None, None]])).mean(-1)
    # By Fisher's transformation, chance alone passes this in fewer than one window of a million.
    is_clear = np.arctanh(correlations.max(0).clip(-0.999, 0.999)) * np.sqrt(size - 3) > 5.5
    is_shifted = is_clear & (correlations.max(0) > correlations[largest] + 0.4)
    window = int(np.argmax(is_shifted))
    return (int(starts[window]), int(shifts[correlations[:, window].argmax()])) if is_shifted.any() else None


def _standardised(lengths: np.ndarray) -> np.ndarray:
    """Of logarithms, so that a single long line cannot make a correlation."""
    centred = np.log1p(lengths) - np.log1p(lengths).mean(-1, keepdims=True)
    return centred / np.maximum(centred.std(-1, keepdims=True), 1e-6)
