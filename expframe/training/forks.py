"""What a fork begins with: a dev set that its parent has not trained on, any new tokens, and its parent's sources."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from expframe import demo
from expframe.config.data import DataConfig
from expframe.config.schema import Config
from expframe.config.structure import structure
from expframe.config.tree import lookup
from expframe.core import UserError, listing, say, warn
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField, build_fields, token_fields
from expframe.data.new_tokens import describe_added, describe_unknown, with_new_tokens
from expframe.data.vocabulary import Vocabulary
from expframe.runs import Job, RunFolder, stored_config
from expframe.runs.corpus import StoredExamples, read_as_begun, reads_literally
from expframe.sources import huggingface
from expframe.sources.fork import ForkResources
from expframe.sources.resources import readers_of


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


def fit_fields(
    job: Job, parent: RunFolder, corpus: Corpus, resources: ForkResources, has_new_data: bool
) -> tuple[dict[str, Field], dict[str, str]]:
    """The parent's fields with what the fork adds, and by field a note on what it has gained, or what it lacks.

    New classes of answers, and the new tokens of a field with `vocab.extend`, follow the parent's, which keep their
    rows. On new data the range of a number is that data's own, as its scores may be on another scale.
    """
    fields, notes = parent.load_fields(corpus.data), dict[str, str]()
    answers = {field.owner for field in token_fields(fields).values() if field.holds_classes and field.config.answer}

    def vocabulary_of(field: TokenField) -> Vocabulary:
        earlier, settings = cast(TokenField, fields[field.name]).vocabulary, field.config.vocab
        if not (settings.extend or has_new_data):
            return earlier
        counts = corpus.counts(field.name)
        # A word list is the user's own choice of classes.
        if not settings.extend and (field.name not in answers or settings.path):
            notes[field.name] = describe_unknown(field, earlier, counts, str(parent))
            return earlier
        vocabulary = with_new_tokens(field, earlier, counts)
        if settings.extend:
            if settings.from_vectors and _asks_for_other_vectors(job, parent, field):
                vocabulary = resources.extend_vocabulary(vocabulary, settings.from_vectors)
            notes[field.name] = describe_added(field, earlier, vocabulary, str(parent))
        elif new := vocabulary.tokens[len(earlier) :]:
            say(f"New classes of {field.name}, with new weights: {listing(new)}")
        return vocabulary

    def fitted(field: Field) -> Field:
        restored = field.restore(fields[field.name].facts())
        return replace(restored, range=field.fit(corpus.train).range) if has_new_data else restored

    return build_fields(corpus.data, vocabulary_of, fitted), notes


def _asks_for_other_vectors(job: Job, parent: RunFolder, field: TokenField) -> bool:
    """If not, the parent has all the words that `from_vectors` gives, and the file need not be there."""
    keys = [f"model.{name}.init.vectors" for name in readers_of(job.config, field.name)]
    old, new = stored_config(parent), job.stored
    return any(lookup(new, key) not in (None, lookup(old, key)) for key in (f"{field.key}.vocab.from_vectors", *keys))
