"""Writes predicted tags as CoNLL: a word and its tag on each line, and a blank line after each sentence."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from expframe.config.schema import Config
from expframe.core import UserError
from expframe.data.fields import token_fields
from expframe.data.readers.conll import Sentence
from expframe.graph import Model

_SUFFIXES = {".conll", ".conllu"}


def conll_formatter(config: Config, model: Model, head: str) -> Callable[[Any, Sequence[Any]], str] | None:
    """If `format` or the name of `output` asks for CoNLL: the function from an input and its tags to their lines."""
    is_tagger = model.answer_field(head).is_tags
    is_named_so = bool(_SUFFIXES & set(PurePath((config.output or "").lower()).suffixes))
    if config.format != "conll" and not (is_named_so and is_tagger and not config.decode.scores):
        return None
    text = next((field for name, field in token_fields(model.fields).items() if name in config.data.inputs), None)
    if text is None or not is_tagger:
        raise UserError(f"format=conll writes a tag for each word of a text, and model.{head} predicts no such tags.")
    if config.decode.scores:
        raise UserError("CoNLL has no place for a sentence's score. Leave out decode.scores or format=conll.")

    def lines(given: Any, tags: Sequence[Any]) -> list[str]:
        if isinstance(given, Sentence):
            return given.with_tags(tags)
        value = given[text.name] if isinstance(given, Mapping) else given
        value = value if isinstance(value, str) else " ".join(value or ())
        # The tokenizer's own tokens may be in lower case, so they serve only where it splits words further.
        words = value.split() if len(value.split()) == len(tags) else text.tokenizer.split(value)
        if len(words) != len(tags):
            raise UserError(f"model.{head} gave {len(tags):,} tags for the {len(words):,} words of {value!r:.60}.")
        return [*(f"{word}\t{tag}" for word, tag in zip(words, tags, strict=True)), ""]

    return lambda given, tags: "".join(f"{line}\n" for line in lines(given, tags))
