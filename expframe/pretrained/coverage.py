"""How much of a vocabulary a vector file has."""

from collections import Counter
from typing import Any

import numpy as np

from expframe.data.vocabulary import Vocabulary

_MISSED_WORDS_KEPT = 20
_MISSED_WORDS_SHOWN = 8


def measure(vocabulary: Vocabulary, found: np.ndarray, counts: Counter[str]) -> dict[str, Any]:
    """`found` has a truth for each row, and `counts` is over the training text. Special tokens do not count."""
    specials = set(vocabulary.specials.values())
    missed = [token for row in np.flatnonzero(~found).tolist() if (token := vocabulary.tokens[row]) not in specials]
    missed.sort(key=lambda token: -counts[token])
    rows = vocabulary.lookup(counts)
    covered = found[rows] & (rows != vocabulary.unknown)
    return {
        "words": len(vocabulary) - len(specials),
        "found": len(vocabulary) - len(specials) - len(missed),
        "token_share": float(np.dot(covered, list(counts.values())) / max(1, counts.total())),
        "missed": missed[:_MISSED_WORDS_KEPT],
    }


def summary(coverage: dict[str, Any]) -> str:
    shares = f"{coverage['found'] / coverage['words']:.1%}; {coverage['token_share']:.1%} of tokens"
    text = f"{coverage['found']:,} words found ({shares})"
    for key, how in (("case_folded", "in another case"), ("from_subwords", "from subwords")):
        if coverage[key]:
            text += f", {coverage[key]:,} of them {how}"
    if coverage["missed"]:
        text += f"\ncommonest missed: {' '.join(coverage['missed'][:_MISSED_WORDS_SHOWN])}"
    return text
