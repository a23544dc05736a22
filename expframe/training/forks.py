"""What a fork begins with: a dev set that its parent has not trained on, any new classes, and its parent's sources."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from expframe import demo
from expframe.config.data import DataConfig
from expframe.config.schema import Config
from expframe.config.structure import structure
from expframe.core import UserError, listing, say, warn
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField, build_fields, token_fields
from expframe.data.vocabulary import Vocabulary
from expframe.runs import RunFolder, stored_config
from expframe.runs.corpus import StoredExamples, read_as_begun, reads_literally
from expframe.sources import huggingface


def examples_of(parent: RunFolder) -> StoredExamples | None:
    """What a run has trained on. One of the first release kept no record, so its corpus is read again."""
    manifest = parent.manifest()
    if manifest.corpus:
        return StoredExamples.load(parent)
    with suppress(UserError):
        corpus = read_as_begun(parent, structure(Config, demo.materialise(stored_config(parent))).data)
        if corpus.train.digest() == manifest.data["train"]:
            return StoredExamples.of(corpus)
    warn(
        f"the corpus of {parent} has changed or is gone, so there is no telling which examples it was trained on. "
        "If they are among this run's dev or test examples, those scores will be too good."
    )
    return None


def literal_corpus(parent: RunFolder, data: DataConfig, examples: StoredExamples | None) -> Corpus | None:
    """The corpus as a parent that takes every row literally has read it, if the fork is on that same corpus."""
    with suppress(UserError):
        if reads_literally(parent) and is_unchanged(corpus := read_as_begun(parent, data), parent, examples):
            return corpus
    return None


def is_unchanged(corpus: Corpus, parent: RunFolder, examples: StoredExamples | None) -> bool:
    # Digests cannot tell two splits of one file apart if all its examples are equally long.
    has_same_dev = examples is None or np.array_equal(
        corpus.dev.fingerprints(corpus.data.identifying), examples.held_out
    )
    return has_same_dev and corpus.digests().items() <= parent.manifest().data.items()


def inherited_sources(parent: RunFolder, step: int) -> dict[str, list[dict[str, Any]]]:
    """The parent's records of its sources. A PEFT adapter needs to know if the parent has trained a model's weights."""
    sources = parent.manifest().sources
    for name, records in sources.items():
        for record in (record for record in records if record.get("kind") == huggingface.KIND):
            component = structure(Config, stored_config(parent)).model.get(name)
            if component and any(component.thaw_step(each.partition("/")[2]) < step for each in record["variables"]):
                record[huggingface.RETRAINED] = True
    return sources


def with_new_classes(fields: Mapping[str, Field], corpus: Corpus) -> dict[str, Field]:
    """The parent's fields, with the classes that only this corpus has after the parent's, which keep their rows.

    The range of a number is this corpus's own, as its scores may be on another scale.
    """
    answers = {field.owner for field in token_fields(fields).values() if field.holds_classes and field.config.answer}

    def vocabulary_of(field: TokenField) -> Vocabulary:
        vocabulary = cast(TokenField, fields[field.name]).vocabulary
        # A word list is the user's own choice of classes.
        if field.name not in answers or field.config.vocab.path:
            return vocabulary
        known = set(vocabulary.tokens)
        if new := [name for name in field.fit_vocabulary(corpus.counts(field.name)).tokens if name not in known]:
            say(f"New classes of {field.name}, with new weights: {listing(new)}")
        return replace(vocabulary, tokens=[*vocabulary.tokens, *new])

    def fitted(field: Field) -> Field:
        return replace(field.restore(fields[field.name].facts()), range=field.fit(corpus.train).range)

    return build_fields(corpus.data, vocabulary_of, fitted)
