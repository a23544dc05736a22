"""Fetches a URL into the cache, once."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from expframe.core import UserError, progress
from expframe.files.cache import CACHE_ADVICE, cache_root, cached_folder
from expframe.files.digests import sha256_of
from expframe.files.locations import Location

_TIMEOUT_SECONDS = 60.0
_BLOCK_BYTES = 1 << 18
_RECORD = ".record.json"
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


def download(location: Location) -> Path:
    """The cached copy of a URL. The server is asked only if there is none, or none with the wanted sha256."""
    origin = hashlib.sha256(ascii(location.source).encode()).hexdigest()[:20]
    # The name is kept for the sake of messages, and reduced to what cannot lead out of the folder.
    name = re.sub(r"[^\w.-]", "_", location.file_name, flags=re.ASCII)[-100:].lstrip(".") or "download"
    try:
        for folder in sorted((cache_root() / "downloads").glob(f"{origin}-*")):
            if folder.suffix:
                continue
            if (digest := _recorded_digest(folder / name)) is None:
                shutil.rmtree(folder, ignore_errors=True)
            elif location.sha256 in (None, digest):
                return folder / name
        key = f"{origin}-{(location.sha256 or 'any')[:32]}"
        return cached_folder("downloads", key, lambda folder: _fetch(location, folder / name)) / name
    except OSError as error:
        raise UserError(
            f"{location.source} cannot be saved in {cache_root()}: {error.strerror or error}. {CACHE_ADVICE}"
        ) from error


def _recorded_digest(path: Path) -> str | None:
    """The sha256 of a cached copy, or None if the copy has changed since it was downloaded."""
    try:
        size, modified, digest = json.loads(path.with_name(_RECORD).read_bytes())
        status = path.stat()
        intact = status.st_size == size and (status.st_mtime_ns == modified or sha256_of(path) == digest)
    except (OSError, ValueError, TypeError):
        return None
    return digest if intact else None


def _fetch(location: Location, path: Path) -> None:
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for block in _response_blocks(location):
            # Kept in the cache, a login page would stand in for the file from then on.
            if not file.tell() and not location.sha256 and _WEB_PAGE.match(block):
                raise _download_error(location, "the server sent a web page, and not the file")
            digest.update(block)
            file.write(block)
    location.require_sha256(digest.hexdigest())
    status = path.stat()
    if not status.st_size and not location.sha256:
        raise _download_error(location, "the server sent nothing")
    path.with_name(_RECORD).write_text(json.dumps([status.st_size, status.st_mtime_ns, digest.hexdigest()]))


def _response_blocks(location: Location) -> Iterator[bytes]:
    # Imported here, since it brings in ssl and email, which few commands need.
    from http.client import HTTPException, IncompleteRead
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    url = quote(location.source, safe="%/:=&?~#+!$,;'@()*[]")
    try:
        with urlopen(Request(url, headers={"User-Agent": "expframe"}), timeout=_TIMEOUT_SECONDS) as response:
            size, done = response.length, 0
            with progress(f"Downloading {location.file_name}", size) as report:
                while block := response.read(_BLOCK_BYTES):
                    done += len(block)
                    report(done, f"{done / 1e6:,.1f} MB")
                    yield block
    except HTTPError as error:
        error.close()
        raise _download_error(location, f"the server answered {error.code} {error.reason}") from error
    except IncompleteRead as error:
        raise _download_error(location, "the connection closed before the end") from error
    except (OSError, HTTPException, ValueError) as error:
        raise _download_error(location, str(getattr(error, "reason", error))) from error
    if size is not None and done < size:
        raise _download_error(location, f"the connection closed after {done:,} of {size:,} bytes")


def _download_error(location: Location, reason: str) -> UserError:
    return UserError(
        f"{location.source} cannot be downloaded: {reason}. Check the address and try again, or fetch the file "
        "yourself and name it by its path."
    )
