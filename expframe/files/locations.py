"""How users name an input: a path, a URL or a model's name, and then perhaps `#member=NAME` or the like."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from expframe.core import UserError

_SYNTAX = "A location is PATH_OR_URL, and then perhaps #member=NAME, #sheet=NAME, #sha256=HEX, or several joined by &."
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_MODEL = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)
# Dots in the names of models are nearly always those of versions and sizes, as in v1.5 and 0.5B.
_EXTENSION = re.compile(r"\.([a-z]+\d?|w2v|7z)\Z", re.IGNORECASE)
_DATASET_FILE = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/\w+|[^/]+))?/([^/].*)")


class DatasetFile(NamedTuple):
    """A file of a data set on the Hugging Face hub, or a pattern of them."""

    name: str
    revision: str | None
    path: str


@dataclass(frozen=True)
class Location:
    """A parsed location: the path, URL or model name (`source`), and the settings that follow its `#`."""

    source: str
    member: str | None = None
    sha256: str | None = None
    sheet: str | None = None

    @property
    def is_url(self) -> bool:
        return bool(_SCHEME.match(self.source))

    @property
    def path(self) -> Path:
        # Unlike Path.expanduser, this leaves a name such as ~draft.txt alone when there is no such user.
        return Path(os.path.expanduser(self.source))  # noqa: PTH111

    @property
    def file_name(self) -> str:
        if not self.is_url or self.dataset_file:
            return PurePath(self.source).name or self.source
        parts = urlsplit(self.source)
        return unquote(parts.path.rstrip("/").rpartition("/")[2]) or parts.netloc

    @property
    def model(self) -> str | None:
        """The Hugging Face model that is named with `hf:`, or by an ORG/NAME that is unlikely to be a mistyped path."""
        if self.source.startswith("hf:"):
            return None if self.is_url else self.source.removeprefix("hf:")
        owner, slash, _ = self.source.partition("/")
        is_name = slash and _MODEL.fullmatch(self.source) and not _EXTENSION.search(self.source)
        return self.source if is_name and not os.path.lexists(owner) else None

    @property
    def dataset_file(self) -> DatasetFile | None:
        match = _DATASET_FILE.fullmatch(self.source)
        return DatasetFile(match[1], match[2] and unquote(match[2]), match[3]) if match else None

    def require_sha256(self, found: str) -> None:
        if self.sha256 not in (None, found):
            raise UserError(
                f"{self.source} has the sha256 {found}, and not {self.sha256}. "
                "It is damaged or has been replaced: fetch it again, or correct the checksum."
            )


def parse_location(location: str) -> Location:
    # A known key is looked for first, because the path or the member may hold a # too.
    mark = re.search(r"#(member|sheet|sha256)=", location) or re.search(r"#\w+=[^/]*\Z", location)
    if mark is None or os.path.lexists(Location(location).path):
        parsed = Location(location)
    else:
        parsed = Location(location[: mark.start()], **_parse_fragment(location, location[mark.start() + 1 :]))
    if not parsed.source:
        raise UserError(f"{location!r} names no file. {_SYNTAX}")
    if parsed.source.startswith("hf://"):
        if not parsed.dataset_file:
            raise UserError(
                f"{location} names no file of a data set, as hf://datasets/ORG/NAME/data/train-*.parquet does. "
                "A model is hf:ORG/NAME."
            )
    elif parsed.is_url:
        _check_url(parsed.source)
    elif parsed.source.startswith("hf:") and not _MODEL.fullmatch(parsed.model or ""):
        raise UserError(f"{location} is not a model's name, such as hf:sentence-transformers/all-MiniLM-L6-v2.")
    return parsed


def _parse_fragment(location: str, fragment: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for setting in re.split(r"[&#](?=\w+=)", fragment):
        key, _, value = setting.partition("=")
        if key not in ("member", "sheet", "sha256"):
            raise UserError(f"{location}: {key} is not a setting of a location. {_SYNTAX}")
        if key in settings or not value:
            raise UserError(f"{location}: {key} needs exactly one value. {_SYNTAX}")
        if key == "sha256" and not re.fullmatch(r"[0-9a-f]{64}", value := value.lower()):
            raise UserError(f"{location}: a sha256 is 64 hexadecimal digits, as `sha256sum FILE` prints them.")
        settings[key] = value
    return settings


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise UserError(f"{url} is not a valid URL: {error}.") from error
    if parts.scheme not in ("http", "https") or parts.username is not None:
        raise UserError(
            f"{url}: only http and https URLs without a login can be fetched. "
            "Download it, and name the file on this machine."
        )
    if not host:
        raise UserError(f"{url} is not a valid URL: it names no host.")


def is_local(location: str) -> bool:
    """Whether a location is a path on this machine, and so may be relative to a folder."""
    return not _SCHEME.match(location) and not location.startswith(("demo:", "hf:", "memory:"))


def display_name(location: str) -> str:
    """A short name for messages: that of the member, the model or the file."""
    parsed = parse_location(location)
    return parsed.model or (parsed.member.rpartition("/")[2] if parsed.member else parsed.file_name)
