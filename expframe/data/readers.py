"""The built-in reader."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from expframe.core.errors import UserError, suggest
from expframe.core.protocols import Split
from expframe.data.lines import read_lines


@dataclass(frozen=True)
class FileReader:
    """Reads a file for each field, an example a line."""

    format: str = "auto"
    header: bool | str = "auto"

    def read(self, split: Split) -> Iterator[Mapping[str, Any]]:
        streams = {name: read_lines(split.files[name], split.encoding) for name in split.columns}
        for count, values in enumerate(zip_longest(*streams.values())):
            if None in values:
                counts = (
                    f"{split.files[name]} has {count + (value is not None) + sum(1 for _ in stream):,} lines"
                    for (name, stream), value in zip(streams.items(), values, strict=True)
                )
                raise UserError(f"data.{split.name}: {' and '.join(counts)}. They must match line for line.")
            yield dict(zip(streams, values, strict=True))

    @staticmethod
    def check(split: Split) -> None:
        """Refuses a split that does not name a file for each field."""
        key = f"data.{split.name}."
        for name in split.files:
            if name not in split.columns:
                raise UserError(f"{key}{name} is not a field. {suggest(name, split.columns, key)}")
        for name in split.columns:
            if name not in split.files:
                raise UserError(f"{key}{name} is needed too. Add {key}{name}=FILE to the command.")
