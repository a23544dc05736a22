"""Opens the files that users ask for."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from expframe.core.errors import UserError
from expframe.files.atomic import replacing


@contextmanager
def open_output(location: str | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that keeps its old content until the new is complete."""
    if location in (None, "-"):
        yield sys.stdout.buffer
        return
    path = Path(str(location)).expanduser()
    with ExitStack() as stack:
        try:
            # A pipe or a device must be written to, and not replaced.
            in_place = path.exists() and not path.is_file()
            file = stack.enter_context(path.open("wb") if in_place else replacing(path.resolve()))
        except OSError as error:
            raise UserError(f"output: {location} cannot be written: {error.strerror}.") from error
        yield file
