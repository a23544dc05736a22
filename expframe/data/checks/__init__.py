"""The one check of a corpus before training, for whatever would make its scores meaningless.

It looks at examples and not at files, so it holds for every format and for users' own readers.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from expframe.data.checks import classes, copies, parallel, texts
from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, token_fields
from expframe.data.findings import Finding


def check_corpus(
    corpus: Corpus, fields: Mapping[str, Field], trained_before: np.ndarray | None = None
) -> Iterator[Finding]:
    """`fields` are fitted. `trained_before` has the fingerprints of the inputs that a fork's parent was trained on."""
    own_files = {"train": corpus.usable} | {
        split: examples for split, examples in corpus.held_out.items() if corpus.data.files(split)
    }
    for field in token_fields(fields).values():
        if field.holds_classes:
            yield from classes.check_training(field, corpus, own_files)
        else:
            yield from texts.check_unknown_tokens(field, "dev", corpus.dev, corpus.train)
        yield from texts.check_missing_values(field, own_files)
    yield from parallel.check_pairs(corpus, fields, own_files)
    for split, examples in corpus.held_out.items():
        yield from copies.check_copies(corpus, split, examples)
        if trained_before is not None:
            yield from copies.check_trained_before(corpus, split, examples, trained_before)


def check_scored(examples: Examples, split: str, fields: Mapping[str, Field], has_files: bool) -> Iterator[Finding]:
    """The part of the check that needs no training data, for the examples that a trained run is to be scored on."""
    for field in token_fields(fields).values():
        if field.holds_classes:
            yield from classes.check_known(field, split, examples, may_refuse=has_files)
        else:
            yield from texts.check_unknown_tokens(field, split, examples)
        yield from texts.check_missing_values(field, {split: examples})
    yield from parallel.check_scored_pairs(fields, split, examples)
