"""Fetches a URL into the cache, once."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from expframe.core import UserError, progress, warn
from expframe.core.redaction import is_redacted, redact
from expframe.files.cache import CACHE_ADVICE, cache_root, cached_folder, kind_folder, remove_folder
from expframe.files.digests import sha256_of
from expframe.files.locations import Location

_TIMEOUT_SECONDS = 60.0
_ATTEMPTS = 5
_FIRST_WAIT_SECONDS = 1.0
_BLOCK_BYTES = 1 << 18
_RECORD = ".record.json"
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


class _TransientError(Exception):
    """A failure that another attempt may not meet: an error of the server, or a connection that breaks or stalls."""


def download(location: Location) -> Path:
    """The cached copy of a URL. The server is asked only if there is none, or none with the wanted sha256."""
    # A run stores the URL without its secrets, and must find the copy by that.
    origin = _cache_key(redact(location.source))
    # The name is kept for the sake of messages, and reduced to what cannot lead out of the folder.
    name = re.sub(r"[^\w.-]", "_", location.file_name, flags=re.ASCII)[-100:].lstrip(".") or "download"
    try:
        _rename_old_copies(_cache_key(location.source), origin)
        for folder in sorted(kind_folder("downloads").glob(f"{origin}-*")):
            if folder.suffix:
                continue
            if (digest := _recorded_digest(folder / name)) is None:
                remove_folder(folder)
            elif location.sha256 in (None, digest):
                return folder / name
        if is_redacted(location.source):
            raise UserError(
                f"{location.source} is not in the cache, and a run does not store the secret that fetches it. "
                "Give the whole URL in the command, or the path of a copy."
            )
        key = f"{origin}-{(location.sha256 or 'any')[:32]}"
        return cached_folder("downloads", key, lambda folder: _fetch_with_retries(location, folder / name)) / name
    except OSError as error:
        raise UserError(
            f"{location.source} cannot be saved in {cache_root()}: {error.strerror or error}. {CACHE_ADVICE}"
        ) from error


def _cache_key(url: str) -> str:
    return hashlib.sha256(ascii(url).encode()).hexdigest()[:20]


def _rename_old_copies(old: str, new: str) -> None:
    """An older release cached a URL under its secrets, which may have expired since."""
    for folder in kind_folder("downloads").glob(f"{old}-*") if old != new else ():
        if not folder.suffix:
            with suppress(OSError):  # Another process has just done so.
                folder.rename(folder.with_name(new + folder.name.removeprefix(old)))


def _recorded_digest(path: Path) -> str | None:
    """The sha256 of a cached copy, or None if the copy has changed since it was downloaded."""
    try:
        size, modified, digest = json.loads(path.with_name(_RECORD).read_bytes())
        status = path.stat()
        intact = status.st_size == size and (status.st_mtime_ns == modified or sha256_of(path) == digest)
    except (OSError, ValueError, TypeError):
        return None
    return digest if intact else None


def _fetch_with_retries(location: Location, path: Path) -> None:
    """Each attempt starts from the first byte, so the copy is never joined from two versions of a file."""
    import tenacity

    def announce(state: tenacity.RetryCallState) -> None:
        assert state.outcome
        attempt = f"attempt {state.attempt_number + 1} of {_ATTEMPTS}"
        warn(f"{location.file_name}: {state.outcome.exception()}. Downloading it again ({attempt}).")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TransientError),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS),
        before_sleep=announce,
        reraise=True,
    )
    try:
        retrying(_fetch, location, path)
    except _TransientError as error:
        raise _download_error(location, str(error)) from None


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
    from ssl import SSLEOFError
    from urllib.error import HTTPError, URLError
    from urllib.request import HTTPRedirectHandler, Request, build_opener

    class Redirects(HTTPRedirectHandler):
        def http_error_308(self, request: Request, body: Any, code: int, reason: str, headers: Any) -> Any:
            # Python 3.10 does not know 308, which differs from 307 only in being permanent.
            return self.http_error_307(request, body, 307, reason, headers)

    request = Request(quote(location.source, safe="%/:=&?~#+!$,;'@()*[]"), headers={"User-Agent": "expframe"})
    try:
        with build_opener(Redirects).open(request, timeout=_TIMEOUT_SECONDS) as response:
            size, done = response.length, 0
            with progress(f"Downloading {location.file_name}", size) as report:
                while block := response.read(_BLOCK_BYTES):
                    done += len(block)
                    report(done, f"{done / 1e6:,.1f} MB")
                    yield block
    except HTTPError as error:
        error.close()
        reason = f"the server answered {error.code} {error.reason}"
        is_transient = error.code >= 500 or error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        raise (_TransientError(reason) if is_transient else _download_error(location, reason)) from None
    except IncompleteRead:
        raise _TransientError("the connection closed before the end") from None
    except (OSError, HTTPException, ValueError) as error:
        # urllib wraps the errors of connecting. A host that is unknown, refuses or never answers is not tried again.
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(error, TimeoutError) or isinstance(cause, (ConnectionResetError, BrokenPipeError, SSLEOFError)):
            raise _TransientError(str(cause)) from None
        raise _download_error(location, str(cause)) from None
    if size is not None and done < size:
        raise _TransientError(f"the connection closed after {done:,} of {size:,} bytes")


def _download_error(location: Location, reason: str) -> UserError:
    return UserError(
        f"{location.source} cannot be downloaded: {reason}. Check the address and try again, or fetch the file "
        "yourself and name it by its path."
    )
