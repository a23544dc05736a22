"""The values of a model's frozen outputs for the examples of one split: how they are computed, kept and fed."""

import json
import math
import random
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from expframe.core import Tensor, tf, v1
from expframe.core.devices import find_gpu
from expframe.core.memory import memory_limit
from expframe.data.batches import BatchEncoder
from expframe.data.columns import Examples
from expframe.files.digests import digest_of
from expframe.files.records import RecordStore
from expframe.graph import Model
from expframe.graph.frozen_prefix import FrozenOutput

# A larger block is computed faster, and a short run computes more examples that it never uses. Changing either number
# changes the last digits of what is learned, and so breaks the exact continuation of stored runs.
_BLOCK_EXAMPLES = 8
_BLOCK_TOKENS = 256

_EXAMPLES_PER_SCAN = 128
_MOST_IN_MEMORY = 10**9

Compute = Callable[[np.ndarray], list[list[np.ndarray]]]
"""Gives each output's values and lengths for the examples at some indices."""

_Records = dict[int, tuple[bytes, ...]]
"""A record for each output, by the example's place in the order of the blocks."""


class Split:
    """Some examples, as the model is fed them."""

    def __init__(self, model: Model, examples: Examples) -> None:
        self._model, self._examples = model, examples

    def __len__(self) -> int:
        return len(self._examples)

    def has(self, examples: Examples) -> bool:
        return examples.columns is self._examples.columns and bool((self.indices(examples) >= 0).all())

    def indices(self, examples: Examples) -> np.ndarray:
        """The index of each of some examples that it has."""
        return self._index_of_row[examples.rows]

    def fed_to(self, model: Model) -> "Split":
        return Split(model, self._examples)

    def feed(self, indices: np.ndarray) -> dict[Tensor, Any]:
        return self._model.feed(self._encoder.batch(indices))

    def digest(self, output: FrozenOutput) -> str:
        """Of all the values that the output is computed from, and of what decides their blocks."""
        values = [self._scan[0][placeholder] for placeholder in output.computation.arguments]
        lengths = [xxhash.xxh3_128_hexdigest(lengths.tobytes()) for lengths in self.lengths([output])]
        return digest_of(values, lengths, _BLOCK_EXAMPLES, _BLOCK_TOKENS)

    def lengths(self, outputs: Iterable[FrozenOutput]) -> list[np.ndarray]:
        """Each example's length, for each sequence that the outputs are computed from."""
        fields = dict.fromkeys(field for output in outputs for field in output.computation.inputs.values())
        return [self._scan[1][field] for field in fields if field in self._scan[1]] or [np.ones(len(self), np.int32)]

    def bytes_of(self, output: FrozenOutput) -> int:
        """What its values take for all examples, if a sequence is as long as its longest input."""
        features = output.features
        if features.lengths is None:
            return len(self) * _bytes_per_row(features.values, 1)
        return int(np.max(self.lengths([output]), 0).sum(dtype=np.int64)) * _bytes_per_row(features.values, 2)

    @cached_property
    def _index_of_row(self) -> np.ndarray:
        indices = np.full(max(map(len, self._examples.columns.values())), -1)
        indices[self._examples.rows] = np.arange(len(self))
        return indices

    @cached_property
    def _encoder(self) -> BatchEncoder:
        return BatchEncoder(self._examples, self._model.fields)

    @cached_property
    def _scan(self) -> tuple[dict[Tensor, str], dict[str, np.ndarray]]:
        """A digest of what each placeholder is fed over all examples, and the lengths of each field that has any."""
        digests: dict[Tensor, Any] = {}
        lengths: dict[str, list[np.ndarray]] = {}
        for start in range(0, len(self), _EXAMPLES_PER_SCAN):
            batch = self._encoder.batch(np.arange(start, min(start + _EXAMPLES_PER_SCAN, len(self))))
            for placeholder, values in self._model.feed(batch).items():
                digest = digests.setdefault(placeholder, xxhash.xxh3_128())
                digest.update(f"{placeholder.dtype.name} {values.dtype} {values.shape}".encode())
                digest.update(values.tobytes())
            for name, field in batch.items():
                if field.lengths is not None:
                    lengths.setdefault(name, []).append(field.lengths)
        hexadecimal = {placeholder: digest.hexdigest() for placeholder, digest in digests.items()}
        return hexadecimal, {name: np.concatenate(parts) for name, parts in lengths.items()}


@dataclass(frozen=True)
class Packing:
    """Turns a batch of one output into a record of bytes for each example, without padding, and back."""

    dtype: Any
    row_shape: tuple[int, ...]
    """Of one example, or of one position of a sequence."""
    padding: bytes | None = None
    """For a sequence: the row that stands past its end."""
    least_time: int = 1

    def to_bytes(self) -> bytes:
        padding = None if self.padding is None else self.padding.hex()
        return json.dumps([self.dtype.name, self.row_shape, padding, self.least_time]).encode()

    @classmethod
    def from_bytes(cls, record: bytes) -> "Packing":
        dtype, row_shape, padding, least_time = json.loads(record)
        return cls(np.dtype(dtype), tuple(row_shape), None if padding is None else bytes.fromhex(padding), least_time)

    def pack(self, values: np.ndarray, lengths: np.ndarray | None = None) -> list[bytes]:
        rows = values if lengths is None else (row[:length] for row, length in zip(values, lengths, strict=True))
        return [row.tobytes() for row in rows]

    def unpack(self, records: Sequence[bytes]) -> list[np.ndarray]:
        """The values, and for a sequence the lengths."""
        if self.padding is None:
            return [np.frombuffer(bytearray().join(records), self.dtype).reshape(len(records), *self.row_shape)]
        lengths = [len(record) // len(self.padding) for record in records]
        time = max(self.least_time, *lengths)
        parts = (
            part for record, n in zip(records, lengths, strict=True) for part in (record, self.padding * (time - n))
        )
        values = np.frombuffer(bytearray().join(parts), self.dtype).reshape(len(records), time, *self.row_shape)
        return [values, np.array(lengths, np.int32)]


def has_fixed_rows(output: FrozenOutput) -> bool:
    """Whether the graph knows the size of one example, or of one position of a sequence."""
    values, first = output.features.values, 1 if output.features.lengths is None else 2
    is_plain = values.dtype.is_floating or values.dtype.is_integer or values.dtype.is_bool
    return is_plain and (values.shape.rank or 0) >= first and bool(values.shape[first:].num_elements())


def find_packing(session: v1.Session, output: FrozenOutput, split: Split, step: Mapping[Tensor, int]) -> Packing | None:
    """How to store an output, or None if an example's value depends on the others in its batch, or on their padding.

    No reading of the ops could tell that. So a few examples of different lengths are computed together, and one by one.
    """
    chosen = {0, len(split) // 2, len(split) - 1}
    for lengths in split.lengths([output]):
        firsts = np.unique(lengths, return_index=True)[1]
        chosen |= {int(firsts[0]), int(firsts[len(firsts) // 2])}
    indices = np.array(sorted(chosen))
    try:
        feeds = ({**split.feed(batch), **step} for batch in (indices, *indices[:, None]))
        together, *alone = (session.run(output.computation.tensors, feed) for feed in feeds)
    except tf.errors.InvalidArgumentError:
        return None  # If the data is at fault, training meets the same error, and explains it.
    if len(together[0]) != len(indices) or any(len(values) != 1 for values, *_ in alone):
        return None
    packing = _guess_packing(together, alone)
    stored = packing.unpack([record for results in alone for record in packing.pack(*results)])
    computed = packing.unpack(packing.pack(*together))
    if stored[0].shape != together[0].shape or not all(map(_nearly_equal, stored, computed)):
        return None
    return packing if all(map(np.array_equal, stored[1:], together[1:])) else None


def _guess_packing(together: Sequence[np.ndarray], alone: Sequence[Sequence[np.ndarray]]) -> Packing:
    values = together[0]
    if len(together) == 1:
        return Packing(values.dtype, values.shape[1:])
    # A component may read padding, such as an embedding's row for it, so that is put back as it was found.
    padding = values[together[1].argmin(), -1]
    padding = padding if together[1].min() < values.shape[1] else np.zeros_like(padding)
    # An array, or a graft, may be padded to a fixed length.
    least_time = max((row.shape[1] for row, (length,) in alone if row.shape[1] > length), default=1)
    return Packing(values.dtype, values.shape[2:], padding.tobytes(), least_time)


def _nearly_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they differ by rounding alone. A GPU rounds the factors of large products, and not of small ones."""
    if first.dtype.kind in "biu":
        return np.array_equal(first, second)
    first, second = first.astype(np.float64), second.astype(np.float64)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=scale * (3e-3 if find_gpu() else 1e-4), equal_nan=True)


def _bytes_per_row(values: Tensor, first_axis: int) -> int:
    return math.prod(values.shape[first_axis:]) * values.dtype.size


class FrozenValues:
    """The records of some outputs for each example of a split: from memory, or else from disk, or else computed.

    The last digits of a value depend on the batch that it is computed in. So an example is always computed in the same
    block, which follows from the lengths alone, and it makes no difference to training which records were at hand.
    """

    def __init__(
        self, compute: Compute, packings: Sequence[Packing], lengths: Sequence[np.ndarray], store: RecordStore
    ) -> None:
        self.compute, self._packings, self._store = compute, packings, store
        self.computed = 0
        """How many examples have been computed here, and not found in the cache."""
        longest = np.max(lengths, 0)
        self._order = np.lexsort([*lengths, longest])[::-1]
        # Examples are stored by their place in that order, so that those of a block lie together on disk.
        self._places = np.argsort(self._order)
        cuts = [0]
        while cuts[-1] < len(longest):
            fitting = _BLOCK_TOKENS // max(1, int(longest[self._order[cuts[-1]]]))
            cuts.append(min(len(longest), cuts[-1] + max(1, min(_BLOCK_EXAMPLES, fitting))))
        self._cuts = np.array(cuts)
        self._memory: _Records = {}
        self._room = min(_MOST_IN_MEMORY, memory_limit() / 8)
        self._lock = threading.Lock()  # Evaluation runs two batches at a time.

    def is_in_memory(self, indices: np.ndarray) -> bool:
        return all(place in self._memory for place in self._places[indices].tolist())

    def batch(self, indices: np.ndarray, should_stop: Callable[[], bool] | None = None) -> list[np.ndarray] | None:
        """Each output's values and lengths, in one list. None if `should_stop` became true before all were computed."""
        places = self._places[indices].tolist()
        found = {place: self._memory[place] for place in places if place in self._memory}
        if len(found) < len(places):
            with self._lock:
                if not self._gather(places, found, should_stop):
                    return None
        columns = zip(*(found[place] for place in places), strict=True)
        return [
            part for packing, records in zip(self._packings, columns, strict=True) for part in packing.unpack(records)
        ]

    def by_block(self, indices: np.ndarray) -> list[np.ndarray]:
        """These indices, in a part for each block that has any."""
        places = np.sort(self._places[indices])
        blocks = np.searchsorted(self._cuts, places, "right")
        return np.split(self._order[places], np.flatnonzero(np.diff(blocks)) + 1)

    def _gather(self, places: list[int], found: _Records, should_stop: Callable[[], bool] | None) -> bool:
        """Adds the records that are not in memory to `found`."""
        found |= self._read([place for place in places if place not in found])
        missing = [place for place in places if place not in found]
        blocks = list(set(np.searchsorted(self._cuts, missing, "right").tolist()))
        # Parallel jobs may want the same blocks. In an order of its own, each finds that the others have done some.
        random.Random().shuffle(blocks)
        for block in blocks:
            if should_stop and should_stop():
                return False
            members = range(self._cuts[block - 1], self._cuts[block])
            records = self._read(members)
            found |= records if len(records) == len(members) else self._compute_block(members)
        return True

    def _read(self, places: Sequence[int]) -> _Records:
        numbers = {place: self._numbers(place) for place in places}
        stored = self._store.read([number for place in places for number in numbers[place]])
        whole = (place for place in places if all(number in stored for number in numbers[place]))
        return self._remember({place: tuple(stored[number] for number in numbers[place]) for place in whole})

    def _compute_block(self, places: range) -> _Records:
        results = self.compute(self._order[places.start : places.stop])
        self.computed += len(places)
        columns = (packing.pack(*result) for packing, result in zip(self._packings, results, strict=True))
        records = dict(zip(places, zip(*columns, strict=True), strict=True))
        numbered = (pair for place in places for pair in zip(self._numbers(place), records[place], strict=True))
        self._store.write(dict(numbered))
        return self._remember(records)

    def _numbers(self, place: int) -> range:
        """In the store, an example has a record for each output."""
        return range(place * len(self._packings), (place + 1) * len(self._packings))

    def _remember(self, records: _Records) -> _Records:
        # What came first stays. As every epoch reads all examples, no other choice would be hit more often.
        for place in records.keys() - self._memory.keys():
            if self._room > 0:
                self._memory[place] = records[place]
                self._room -= sum(map(sys.getsizeof, (records[place], *records[place])))
        return records
