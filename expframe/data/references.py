"""An answer that has several references, such as a sentence with two correct translations."""

from collections.abc import Iterable
from typing import Any


class MultiReference(str):
    """The first reference of an answer, which carries the others. Code that knows of only one sees that text."""

    others: tuple[str, ...] = ()


def as_answer(references: Iterable[str]) -> str:
    """One answer with these references. A blank text is no reference, and a single one stays a plain string."""
    first, *others = [text for text in references if text.strip()] or [""]
    if not others:
        return first
    answer = MultiReference(first)
    answer.others = tuple(others)
    return answer


def all_references(answer: Any) -> list[Any]:
    """Every value that counts as right for an answer of any kind."""
    return [str(answer), *answer.others] if isinstance(answer, MultiReference) else [answer]
