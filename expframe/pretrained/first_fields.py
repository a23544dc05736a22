"""The fields of a first run, with vocabularies that are counted here or taken from elsewhere."""

from dataclasses import replace

from expframe.config.data import TOKEN_KINDS
from expframe.config.model import RunPart
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.data.fields import ArrayField, Field, TokenField
from expframe.data.vocabulary import Vocabulary
from expframe.pretrained.first_values import FirstValues
from expframe.pretrained.rows import read_word_list
from expframe.runs.folder import RunFolder


def first_fields(corpus: Corpus, sources: FirstValues) -> dict[str, Field]:
    vocabularies = {name: _vocabulary(name, corpus, sources) for name in corpus.data.vocabulary_owners}
    return {
        name: TokenField(name, config, vocabularies[config.vocab.same_as or name])
        if config.kind in TOKEN_KINDS
        else ArrayField.like(name, config, corpus.train)
        for name, config in corpus.data.fields.items()
    }


def _vocabulary(name: str, corpus: Corpus, sources: FirstValues) -> Vocabulary:
    field = corpus.data.fields[name]
    if field.from_run:
        part = RunPart.of(field.from_run)
        taken = RunFolder(part.path).vocabulary(part.name or name)
        if (taken.subwords is not None) != (field.tokenizer == "sentencepiece"):
            units, tokenizer = ("subwords", "sentencepiece") if taken.subwords else ("no subwords", "what that run has")
            raise UserError(
                f"data.fields.{name}.tokenizer is {field.tokenizer}, and the vocabulary of {part.path} has {units}. "
                f"Set it to {tokenizer}."
            )
        return replace(taken, name=name)
    if field.vocab.path:
        return Vocabulary.from_list(name, read_word_list(field.vocab.path, corpus.data.encoding), field)
    vocabulary = Vocabulary.from_counts(name, corpus.counts(name), field)
    if field.vocab.from_vectors:
        return sources.vectors_of(name).extend(vocabulary, field.vocab.from_vectors)
    if len(vocabulary) == len(vocabulary.specials):
        raise UserError(
            f"no token of field {name} occurs {field.vocab.min_count} times, so its vocabulary is empty. "
            f"Add data.fields.{name}.vocab.min_count=1, or give more data."
        )
    return vocabulary
