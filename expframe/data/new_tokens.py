"""Appends the tokens of new training data to an earlier vocabulary, and says what was added or is left unknown."""

from collections.abc import Mapping
from dataclasses import replace

from expframe.core import listing
from expframe.data.fields import TokenField
from expframe.data.vocabulary import Vocabulary, first_rows

_TOKENS_SHOWN = 8


def with_new_tokens(field: TokenField, earlier: Vocabulary, counts: Mapping[str, int]) -> Vocabulary:
    """The earlier tokens in their rows, and then the others that a first run on these counts would have.

    So the same data and settings add nothing a second time.
    """
    fitted = field.fit_vocabulary(counts)
    known = {*first_rows(earlier.tokens, set(fitted.tokens)), *fitted.specials.values()}
    return replace(earlier, tokens=[*earlier.tokens, *(token for token in fitted.tokens if token not in known)])


def describe_added(field: TokenField, earlier: Vocabulary, extended: Vocabulary, origin: str) -> str:
    added = extended.tokens[len(earlier) :]
    text = f"{_count(field, len(added))} added to the {len(earlier):,} of {origin}"
    return f"{text}: {listing(added, _TOKENS_SHOWN)}" if added else text


def describe_unknown(field: TokenField, earlier: Vocabulary, counts: Mapping[str, int], origin: str) -> str:
    """How much of the training data an earlier vocabulary lacks, and how to add it. Empty if it lacks nothing."""
    if field.tokenizer.learns_subwords:
        return ""
    known = first_rows(earlier.tokens, set(counts))
    if not (unknown := sorted((token for token in counts if token not in known), key=lambda token: -counts[token])):
        return ""
    share = sum(counts[token] for token in unknown) / sum(counts.values())
    admitted = len(with_new_tokens(field, earlier, counts)) - len(earlier)
    which = "them" if admitted == len(unknown) else f"the {admitted:,} that vocab.min_count and max_size admit"
    return (
        f"{share:.1%} of the training tokens are unknown to {origin}, which lacks {_count(field, len(unknown))}: "
        f"{listing(unknown, _TOKENS_SHOWN)}\n{field.key}.vocab.extend=true adds {which}"
    )


def _count(field: TokenField, number: int) -> str:
    one, several = ("class", "classes") if field.holds_classes else ("word", "words")
    return f"{number:,} {one if number == 1 else several}"
