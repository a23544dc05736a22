"""Checks for dev and test examples that were trained on, whose scores show memory and not learning."""

from collections.abc import Iterator

import numpy as np

from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.findings import Finding
from expframe.data.fingerprints import is_among

# Real corpora have a few copies, such as 2% of TREC's test set. Those are counted in the summary, without a warning.
_TOLERATED = 0.05


def find_copies(corpus: Corpus, examples: Examples) -> np.ndarray:
    """For each example, whether it is in the training set too, with the same answers."""
    fields = corpus.data.fields
    return is_among(examples.fingerprints(fields), corpus.train.fingerprints(fields))


def check_copies(corpus: Corpus, split: str, examples: Examples) -> Iterator[Finding]:
    if _sways_scores(is_copy := find_copies(corpus, examples), corpus, examples):
        advice = "Remove them from one of the files."
        if not corpus.data.files(split):
            advice = f"To split off a {split} set that has no copies in training, add data.keep_copies_together=true"
        yield _finding(is_copy, split, "are also in the training set", advice)


def check_trained_before(corpus: Corpus, split: str, examples: Examples, trained: np.ndarray) -> Iterator[Finding]:
    """`trained` has the fingerprints of the inputs that a fork's parent was trained on."""
    inputs, own = (part.fingerprints(corpus.data.identifying) for part in (examples, corpus.train))
    # Those that this run trains on too are the business of `check_copies`.
    if _sways_scores(is_seen := is_among(inputs, trained) & ~is_among(inputs, own), corpus, examples):
        advice = f"Name examples that it has not seen in data.{split}."
        if split == "test" and corpus.data.folds:
            advice = "Fork each fold from the run of the same fold."
        yield _finding(is_seen, split, "were trained on by the run that this one is forked from", advice)


def _sways_scores(is_seen: np.ndarray, corpus: Corpus, examples: Examples) -> bool:
    """An example weighs as much as its answers have tokens, so a language model's recurring headings hardly count."""
    lengths = [lengths for name, lengths in examples.lengths.items() if corpus.data.fields[name].answer]
    weights = np.maximum(sum(lengths, np.zeros(len(examples))), 1)
    return bool(weights[is_seen].sum() > _TOLERATED * weights.sum())


def _finding(is_seen: np.ndarray, split: str, what: str, advice: str) -> Finding:
    share = f"{is_seen.sum():,} of {len(is_seen):,} {split} examples ({is_seen.mean():.0%})"
    return Finding(f"{share} {what}, so the {split} scores will be too good. {advice}", "copies")
