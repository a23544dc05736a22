"""Fetches single files of a model or a data set from the Hugging Face hub, into the hub's own cache."""

from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from expframe.core import UserError, listing, warn_once
from expframe.files.locations import Location

_ACCESS_ADVICE = "Check the name; a private or gated one needs `hf auth login`."


def require_hub_extra(failure: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError:
        raise UserError(f"{failure} without an extra: pip install 'expframe[hub]'") from None


def hub_cache() -> Path | None:
    """Where the hub's client keeps its files, or None if it is not installed."""
    try:
        from huggingface_hub import constants
    except ImportError:
        return None
    return Path(constants.HF_HUB_CACHE)


class HubModel:
    """A model on the hub, whose files are fetched only as they are asked for.

    The first file settles the `commit`, and the others come from that one even if the branch has moved meanwhile.
    """

    def __init__(self, location: Location) -> None:
        if location.sha256:
            raise UserError(f"{location.source} takes no sha256. Pin a model by its commit: hf:ORG/NAME@COMMIT.")
        self.name, _, self._revision = (location.model or "").partition("@")
        self.commit: str | None = None
        # Without hf:, the user may well have meant a path.
        guessed = "" if location.source.startswith("hf:") else " is no file or folder here, and as a model's name it"
        self._failure = f"{location.source}{guessed} cannot be fetched from Hugging Face"

    def find(self, *names: str, optional: bool = False) -> Path | None:
        """The first of these files that the model has.

        Without the hub's answer, a file that is not in the cache may or may not exist. That is an error, or a warning
        if the file is `optional`.
        """
        require_hub_extra(self._failure, "huggingface_hub")
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        unanswered = None
        for name in names:
            revision = self.commit or self._revision or None
            if self.commit and not isinstance(try_to_load_from_cache(self.name, name, revision=revision), str | None):
                continue  # The cache has noted that there is no such file.
            try:
                path = Path(hf_hub_download(self.name, name, revision=revision))
            except errors.LocalEntryNotFoundError as error:
                # A mirror of the hub says that a file is missing by a bare 404, which the client takes for no answer.
                if not (self.commit and _status(error.__cause__) == 404):
                    unanswered = error
            except errors.EntryNotFoundError:
                continue
            except Exception as error:
                raise _refusal(self._failure, error) from error
            else:
                # The cache keeps each file as snapshots/COMMIT/NAME, so this works offline too.
                self.commit = path.parents[name.count("/")].name
                return path
        if unanswered is None:
            return None
        if optional:
            warn_once(f"the hub does not answer and its cache has no {names[0]}, so {self.name} is taken to have none.")
            return None
        if (status := _status(unanswered.__cause__)) in (401, 403, 404):
            raise UserError(f"{self._failure}: the hub does not offer it ({status}). {_ACCESS_ADVICE}") from unanswered
        raise UserError(
            f"{self._failure}: the hub does not answer or does not offer it, and {names[0]} is not in its cache. "
            "Check the name and the connection, or name a folder that holds the model."
        ) from unanswered


def fetch_dataset_file(location: Location) -> Path:
    """The file that hf://datasets/ORG/NAME/PATH names. Without the hub's answer, it is the one last fetched."""
    failure = f"{location.source} cannot be fetched from Hugging Face"
    require_hub_extra(failure, "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download

    assert location.dataset_file is not None
    name, revision, path = location.dataset_file
    try:
        return Path(hf_hub_download(name, path, repo_type="dataset", revision=revision))
    except errors.LocalEntryNotFoundError as error:
        raise UserError(
            f"{failure}: the hub does not answer or does not offer it, and it is not in its cache. {_ACCESS_ADVICE}"
        ) from error
    except errors.EntryNotFoundError as error:
        raise UserError(f"{failure}: {name} has no file {path}.") from error
    except Exception as error:
        raise _refusal(failure, error) from error


def match_dataset_files(location: Location) -> list[str]:
    """The files that a pattern matches, all in one commit. The hub must answer, as its cache may hold only some."""
    failure = f"{location.source} cannot be listed on Hugging Face"
    require_hub_extra(failure, "huggingface_hub")
    from huggingface_hub import HfApi

    assert location.dataset_file is not None
    name, revision, pattern = location.dataset_file
    try:
        listed = HfApi().dataset_info(name, revision=revision)
    except Exception as error:
        raise _refusal(failure, error) from error
    paths = [file.rfilename for file in listed.siblings or ()]
    # As on a disk, only ** goes into further folders.
    matched = [
        path
        for path in paths
        if fnmatchcase(path, pattern.replace("**/", "*")) and ("**" in pattern or path.count("/") == pattern.count("/"))
    ]
    if not matched:
        raise UserError(f"{location.source} matches no file. Those of {name} are: {listing(paths)}.")
    return [f"hf://datasets/{name}@{listed.sha}/{path}" for path in matched]


def _refusal(failure: str, error: Exception) -> UserError:
    """For any error, since the client's HTTP library, and so the types of its errors, change between its releases."""
    reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return UserError(f"{failure}: {reason}. {_ACCESS_ADVICE}")


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
