"""Finds the files of a model, whether it is on the hub or in a folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from expframe.core import UserError, explaining_unreadable
from expframe.files.hub import HubModel, require_hub_extra
from expframe.files.inputs import locate
from expframe.files.locations import parse_location
from expframe.files.run_files import looks_like_run

CONFIG = "config.json"


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    location: str
    """`hf:NAME` without a revision, or the absolute path of a folder."""
    commit: str | None = None

    @property
    def pinned(self) -> str:
        """A location that always means these very files, if they are on the hub."""
        return f"{self.location}@{self.commit}" if self.commit else self.location


class ModelFiles:
    """The model at `hf:NAME`, `hf:NAME@REVISION` or a folder. A file on the hub is fetched when it is asked for."""

    def __init__(self, location: str) -> None:
        self.location, parsed = location, parse_location(location)
        self.found: dict[str, Path] = {}
        """The files that have been asked for and exist, by name."""
        self._hub = HubModel(parsed) if parsed.model else None
        if parsed.is_url or parsed.member or not (self._hub or parsed.path.is_dir()):
            if parsed.path.is_absolute() or "/" in location.partition(":")[0]:
                locate(location)  # Its message for a missing path suggests a similar one.
            raise UserError(
                f"{location} is no folder. Name the folder that holds a model's {CONFIG}, or a model on the hub, as "
                "in hf:OWNER/NAME."
            )
        if not self._hub and looks_like_run(parsed.path):
            raise UserError(f"{location} is a run. Take its encoder and its text field with `from_run`.")
        self._folder = parsed.path
        if self._hub:
            self.require(CONFIG)  # Settles the commit, and fails at once on a wrong name.

    @property
    def origin(self) -> Origin:
        return Origin(f"hf:{self._hub.name}", self._hub.commit) if self._hub else Origin(str(self._folder.absolute()))

    def find(self, *names: str, optional: bool = False) -> Path | None:
        """The first of these files that the model has. For `optional`, see `HubModel.find`."""
        for name in names:
            # Some names come from the model's own files.
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name:
                raise UserError(f"{self.location} refers to {name}, which is outside its folder.")
        if self._hub:
            path = self._hub.find(*names, optional=optional)
        else:
            path = next((self._folder / name for name in names if (self._folder / name).is_file()), None)
        self.found |= {name: path for name in names if path and path.as_posix().endswith(f"/{name}")}
        return path

    def require(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise UserError(f"{self.location} has no {name}, so it is not a whole model in Hugging Face's format.")
        return path

    def json(self, name: str, default: Any = None) -> Any:
        """The content of a JSON file, which must exist unless there is a `default`."""
        path = self.require(name) if default is None else self.find(name, optional=True)
        with self.explaining_damage(name):
            return default if path is None else json.loads(path.read_bytes())

    @contextmanager
    def explaining_damage(self, name: str, *others: type[Exception]) -> Iterator[None]:
        """Turns the errors that an ill-formed file causes in the block, and `others`, into a message that names it."""
        errors: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
        try:
            with explaining_unreadable():
                yield
        except UserError:
            raise
        except errors + others as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            reason = f"it is not valid JSON ({reason})" if isinstance(error, json.JSONDecodeError) else reason
            raise UserError(f"{name} of {self.location} cannot be used: {reason}.") from error


def require_libraries(location: str) -> None:
    require_hub_extra(f"{location} cannot be read", "safetensors", "tokenizers")
