"""Checks the tokens of a field: values that only say that one is missing, and text that the model cannot see."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from expframe.data.columns import Examples
from expframe.data.fields import TokenField
from expframe.data.findings import Finding

# As pandas, R, SQL, Excel and annotation tools write it. "none" is left out, since it is so often a real class.
_MISSING_TEXT = ("NaN", "nan", "null", "NULL", "#N/A", "<NA>", "\\N")
_MISSING_LABEL = (
    *_MISSING_TEXT,
    "NAN",
    "Null",
    "None",
    "NA",
    "N/A",
    "n/a",
    "#NA",
    "-",
    "--",
    "?",
    "\N{EN DASH}",
    "\N{EM DASH}",
)
_SAMPLED = 1000
_TOKENS_FOR_A_RATE = 20


def check_missing_values(field: TokenField, splits: Mapping[str, Examples]) -> Iterator[Finding]:
    if field.is_tags:
        return
    spellings = {tuple(field.tokenizer.split(value)) for value in (_MISSING_TEXT if field.is_text else _MISSING_LABEL)}
    if "+" in field.vocabulary.tokens[:10] and field.is_label:
        spellings -= {("-",), ("--",)}
    found = Counter[str]()
    for examples in splits.values():
        column = field.column(examples)
        # Only the few examples that have the length and the first token of some spelling are looked at.
        rows = examples.rows[np.isin(examples.lengths[field.name], [len(tokens) for tokens in spellings])]
        firsts, starts = column.ids[column.offsets[rows]], {tokens[0] for tokens in spellings}
        for row in rows[np.isin(firsts, [index for index in np.unique(firsts) if column.types[index] in starts])]:
            if tuple(tokens := column.tokens(row)) in spellings:
                found[field.tokenizer.join(tokens)] += 1
    if found := Counter({value: count for value, count in found.items() if value != "none"}):
        counts = ", ".join(f"{value!r} in {count:,}" for value, count in found.most_common())
        yield Finding(
            f"field {field.name} is {counts} of the examples. That is read as a "
            f"{'class' if field.is_label else 'text'} like any other. If it means that the value is missing, drop "
            f"those examples with {field.advice_to_ignore(found)}",
            "missing_values",
        )


def check_unknown_tokens(
    field: TokenField, split: str, examples: Examples, training: Examples | None = None
) -> Iterator[Finding]:
    unknown, total = count_unknown(field, examples)
    rate = f"{unknown / max(1, total):.0%} of its {split} tokens are unknown"
    if training is not None and field.lacks_spaces(training):
        yield Finding(
            f"field {field.name} is in a script that has no spaces between words, so whole phrases are its tokens, and "
            f"{rate}. Add {field.key}.tokenizer=character",
            "unknown_tokens",
        )
    elif total >= _TOKENS_FOR_A_RATE and 2 * unknown > total:
        yield Finding(
            f"field {field.name}: {rate}, so the model sees little of it. Check that it is read from the right file "
            f"or column and in the right encoding, and that {field.key}.tokenizer and {field.key}.vocab suit it.",
            "unknown_tokens",
        )


def count_unknown(field: TokenField, examples: Examples) -> tuple[int, int]:
    """How many tokens are not in the vocabulary, and how many there are, in an even sample of the examples."""
    ids = field.ids(examples).flat(examples.sample(_SAMPLED).rows)
    return int((ids == field.vocabulary.unknown).sum()), len(ids)
