"""Matches two runs' examples one to one, whatever their tokenizers and their order."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from expframe.analysis.tables import as_line
from expframe.core import UserError, listing
from expframe.data.columns import Examples
from expframe.data.fields import Field
from expframe.data.references import MultiReference, all_references, as_answer


@dataclass(frozen=True)
class ScoredSet:
    """One run's examples, with the fields that read them."""

    name: str
    """What messages call the run."""
    examples: Examples
    fields: Mapping[str, Field]

    def names(self, answer: bool) -> list[str]:
        """Of its answer fields, or of its inputs."""
        return [name for name, field in self.fields.items() if field.config.answer == answer]

    def keys(self, names: Sequence[str]) -> list[Hashable]:
        columns = [map(_key, self.fields[name].references(self.examples)) for name in names]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self.examples)

    def describe(self, index: int, names: Sequence[str]) -> str:
        example = self.examples.select(np.array([index]))
        found = {name: all_references(self.fields[name].references(example)[0]) for name in names}
        values = (f"{name} = " + " or ".join(f"{as_line(value)!r:.80}" for value in found[name]) for name in names)
        return f"{self.examples.where(index, names[0])} ({', '.join(values)})"


class DifferentExamples(UserError):
    """Its message names the first difference."""


def align(first: ScoredSet, second: ScoredSet) -> Examples:
    """The examples of `second`, in the order of the same ones in `first`."""
    inputs, answers = (_same_fields(first.names(answer), second.names(answer)) for answer in (False, True))
    if not answers[0]:
        raise UserError(f"{first.name} and {second.name} do not predict the same: their answer fields differ.")
    everything = [inputs[0] + answers[0], inputs[1] + answers[1]]
    order = _match(first.keys(everything[0]), second.keys(everything[1]))
    sizes = len(first.examples), len(second.examples)
    if sizes[0] == sizes[1] == np.sum(order >= 0):
        return second.examples.select(order)
    by_inputs = _match(first.keys(inputs[0]), second.keys(inputs[1]))
    if inputs[0] and sizes[0] == sizes[1] == np.sum(by_inputs >= 0):
        index = int(np.argmin(order))
        raise DifferentExamples(
            f"they have the same inputs, but other answers in {np.sum(order < 0):,} of {sizes[0]:,} examples.\n"
            f"  {first.name}: {first.describe(index, answers[0])}\n"
            f"  {second.name}: {second.describe(int(by_inputs[index]), answers[1])}"
        )
    if order.min() < 0:
        owner, place = first, first.describe(int(np.argmin(order)), everything[0])
    else:
        owner, place = second, second.describe(int(np.setdiff1d(np.arange(sizes[1]), order)[0]), everything[1])
    raise DifferentExamples(
        f"{first.name} has {sizes[0]:,} and {second.name} has {sizes[1]:,}, with {np.sum(order >= 0):,} in common.\n"
        f"  Only {owner.name} has {place}"
    )


def plain(value: Any) -> Any:
    """A value without what a field's settings decide: letter case, spacing, and whether a class is a number."""
    if isinstance(value, MultiReference):
        return as_answer(map(plain, all_references(value)))
    if isinstance(value, str | int):
        return " ".join(unicodedata.normalize("NFC", str(value).lower()).split())
    if isinstance(value, list | frozenset):
        return type(value)(map(plain, value))
    if isinstance(value, Mapping):  # The probability of each class, of which several may now be one.
        merged: dict[Any, float] = defaultdict(float)
        for name, probability in value.items():
            merged[plain(name)] += probability
        return dict(merged)
    return value


def _same_fields(first: list[str], second: list[str]) -> tuple[list[str], list[str]]:
    """Those that both runs have. Runs that name all of them differently must declare them in the same order."""
    if shared := [name for name in first if name in second]:
        return shared, shared
    if len(first) != len(second):
        raise UserError(
            f"the runs have different fields: {listing(first) or 'none'} against {listing(second) or 'none'}."
        )
    return first, second


def _match(first: Sequence[Hashable], second: Sequence[Hashable]) -> np.ndarray:
    """For each of `first`, the index of its equal in `second`, or -1. Copies are matched in their order."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, key in enumerate(second):
        waiting[key].append(index)
    return np.array([waiting[key].popleft() if waiting[key] else -1 for key in first])


def _key(value: Any) -> Hashable:
    if isinstance(value, float | np.ndarray | np.number):
        return np.asarray(value, np.float32).tobytes()
    value = plain(all_references(value) if isinstance(value, MultiReference) else value)
    return tuple(value) if isinstance(value, list) else value
