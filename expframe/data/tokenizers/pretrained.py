"""The tokenizer that a Hugging Face model comes with."""

import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from expframe.config.data import PretrainedTokenizerConfig
from expframe.core import listing, naming_key, warn
from expframe.data.columns import IdColumn, TokenColumn
from expframe.data.tokenizers.base import Tokenizer
from expframe.data.vocabulary import Vocabulary
from expframe.huggingface.tokenizer import TOKENIZER, ModelTokenizer, task_prefixes

# Words keep the white space around them, as some models tell one space from two.
_WORD = re.compile(r"\s*\S+(?:\s+\Z)?")
# The library holds about a hundred bytes for each token of a batch.
_EXAMPLES_AT_ONCE = 4_096


class PretrainedTokenizer(Tokenizer):
    """Gives the model's tokenizer each whole text, or pair of texts. A corpus stays in words, for its checks to see.

    An input gets the model's special tokens, such as [CLS]. An answer gets none, because a decoder adds its own.
    """

    learns_subwords = True
    ignored_settings = ("min_count", "max_size")
    is_pretrained = True
    asset_name = TOKENIZER

    @property
    def pair(self) -> str | None:
        return self._settings.pair

    @property
    def has_windows(self) -> bool:
        return self._settings.windows

    @property
    def prefix(self) -> str:
        prefix = self.config.prefix or ""
        return "" if not prefix.strip() else prefix if prefix[-1].isspace() else f"{prefix} "

    def split(self, text: str) -> list[str]:
        return [] if text.isspace() else _WORD.findall(text.lower() if self.config.lowercase else text)

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)

    def fit(self, name: str, counts: Mapping[str, int], specials: Mapping[str, str]) -> Vocabulary:
        settings = self._settings
        with naming_key(f"data.fields.{name}.tokenizer"):
            model = ModelTokenizer.load(
                settings.pretrained, settings.max_length, self.config.lowercase, bool(self.pair), self.config.answer
            )
        if self.config.prefix is None and not self.config.answer and (known := task_prefixes(settings.pretrained)):
            warn(
                f"{settings.pretrained} learned its tasks with a prefix: {listing(map(repr, known))}. Give one, as "
                f"""in "data.fields.{name}.prefix='{known[0]}'", or none with "data.fields.{name}.prefix=''"."""
            )
        return Vocabulary(name, model.tokens, model.specials, subwords=model)

    def encode(self, vocabulary: Vocabulary, texts: TokenColumn, pairs: TokenColumn | None) -> IdColumn:
        def raw(row: int) -> str | tuple[str, str]:
            text = self.join(texts.tokens(row))
            text = text and self.prefix + text
            return text if pairs is None else (text, self.join(pairs.tokens(row)))

        model, ids, is_cut = cast(ModelTokenizer, vocabulary.subwords), [], []
        whole = self.has_windows or self.config.window is not None
        for rows in _chunks(texts):
            some_ids, some_cut = model.encode(list(map(raw, rows)), not self.config.answer, whole)
            # As arrays, which take a ninth of the memory of lists.
            ids += [array("i", example) for example in some_ids]
            is_cut += some_cut
        column = IdColumn.from_examples(ids)
        column.cut_rows = [row for row, cut in enumerate(is_cut) if cut]
        column.unknown_characters = model.unknown_characters(ids, lambda row: self.join(texts.tokens(row)))
        return column

    def word_starts(self, vocabulary: Vocabulary, texts: TokenColumn) -> IdColumn:
        model = cast(ModelTokenizer, vocabulary.subwords)
        # The prefix is read as one more word, whose start is then left out.
        before = [self.prefix] if self.prefix else []
        texts_by_chunk = ([[*before, *texts.tokens(row)] for row in rows] for rows in _chunks(texts))
        chunks = (model.word_starts(words, self.has_windows) for words in texts_by_chunk)
        return IdColumn.from_examples([array("i", starts[len(before) :]) for chunk in chunks for starts in chunk])

    def decode(self, vocabulary: Vocabulary, ids: Sequence[int]) -> str:
        return cast(ModelTokenizer, vocabulary.subwords).decode(ids)

    def asset(self, vocabulary: Vocabulary) -> bytes:
        model = cast(ModelTokenizer, vocabulary.subwords)
        return model.cutting_at(None) if self.has_windows else model.model

    def load(self, vocabulary: Vocabulary, saved: bytes) -> Vocabulary:
        return replace(vocabulary, subwords=ModelTokenizer(saved, bool(self.pair)))

    def can_share_vocabulary(self, other: Tokenizer) -> bool:
        return isinstance(other, PretrainedTokenizer) and self._stored_settings == other._stored_settings

    def adopt(self, vocabulary: Vocabulary, other: Tokenizer) -> Vocabulary | None:
        if not isinstance(other, PretrainedTokenizer) or self.config.lowercase != other.config.lowercase:
            return None
        model = cast(ModelTokenizer, vocabulary.subwords)
        return self.load(vocabulary, model.cutting_at(self._settings.max_length or model.max_length))

    @property
    def _settings(self) -> PretrainedTokenizerConfig:
        return cast(PretrainedTokenizerConfig, self.config.tokenizer)

    @property
    def _stored_settings(self) -> tuple[object, ...]:
        """The settings that have gone into its vocabulary."""
        return self._settings.pretrained, self._settings.max_length, bool(self.pair), self.config.lowercase


def _chunks(texts: TokenColumn) -> Iterator[range]:
    rows = range(len(texts))
    return (rows[start : start + _EXAMPLES_AT_ONCE] for start in rows[::_EXAMPLES_AT_ONCE])
