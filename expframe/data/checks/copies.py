"""Checks for dev and test examples that were trained on, whose scores show memory and not learning."""

from collections.abc import Iterator

import numpy as np

from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.findings import Finding
from expframe.data.fingerprints import is_among

# Real corpora have a few copies, such as 2% of TREC's test set. Those are counted in the summary, without a warning.
_TOLERATED = 0.05


def count_copies(corpus: Corpus, examples: Examples) -> int:
    """How many of the examples are in the training set too, with the same answers."""
    fields = corpus.data.fields
    return int(is_among(examples.fingerprints(fields), corpus.train.fingerprints(fields)).sum())


def check_copies(corpus: Corpus, split: str, examples: Examples) -> Iterator[Finding]:
    if (count := count_copies(corpus, examples)) > _TOLERATED * len(examples):
        advice = "Remove them from one of the files."
        if not corpus.data.files(split):
            advice = "To split off a dev set that has no copies in training, add data.keep_copies_together=true"
        yield _finding(count, split, examples, "are also in the training set", advice)


def check_trained_before(corpus: Corpus, split: str, examples: Examples, trained: np.ndarray) -> Iterator[Finding]:
    """`trained` has the fingerprints of the inputs that a fork's parent was trained on."""
    inputs, own = (part.fingerprints(corpus.data.identifying) for part in (examples, corpus.train))
    # Those that this run trains on too are the business of `check_copies`.
    if (count := int((is_among(inputs, trained) & ~is_among(inputs, own)).sum())) > _TOLERATED * len(examples):
        advice = f"Name examples that it has not seen in data.{split}."
        yield _finding(count, split, examples, "were trained on by the run that this one is forked from", advice)


def _finding(count: int, split: str, examples: Examples, what: str, advice: str) -> Finding:
    share = f"{count:,} of {len(examples):,} {split} examples ({count / len(examples):.0%})"
    return Finding(f"{share} {what}, so the {split} scores will be too good. {advice}", "copies")
