"""Tokenizers turn text into ids and back. To add one, subclass `Tokenizer` in a file of its own and list it below."""

from collections.abc import Collection, Sequence

from expframe.config.data import PRETRAINED
from expframe.data.tokenizers.base import Tokenizer
from expframe.data.tokenizers.pretrained import PretrainedTokenizer
from expframe.data.tokenizers.punctuation import PunctuationTokenizer
from expframe.data.tokenizers.sentencepiece import SentencePieceTokenizer
from expframe.data.tokenizers.whitespace import AnyCaseTokenizer, CharacterTokenizer, WhitespaceTokenizer

TOKENIZERS: dict[str, type[Tokenizer]] = {
    "punctuation": PunctuationTokenizer,
    "whitespace": WhitespaceTokenizer,
    "any_case": AnyCaseTokenizer,
    "character": CharacterTokenizer,
    "sentencepiece": SentencePieceTokenizer,
    PRETRAINED: PretrainedTokenizer,
}
"""By the name that `data.fields.<name>.tokenizer` gives."""


def respell(tokens: Sequence[str], like: Sequence[str], specials: Collection[str]) -> Sequence[str]:
    """`tokens` as the list `like` would spell them, so that the rows of words and of subwords can be matched."""
    source, target = _tokenizer_of(tokens), _tokenizer_of(like)
    if source is target:
        return tokens
    return [token if token in specials else target.token_for(source.spelling(token)) for token in tokens]


def _tokenizer_of(tokens: Sequence[str]) -> type[Tokenizer]:
    # Told from the tokens, because someone else's word list does not say how it was made.
    return next((tokenizer for tokenizer in TOKENIZERS.values() if tokenizer.recognise(tokens)), Tokenizer)
