"""Fetches single files of a model from the Hugging Face hub, into the hub's own cache."""

from pathlib import Path

from expframe.core import UserError
from expframe.files.locations import Location


class HubModel:
    """A model on the hub, whose files are fetched only as they are asked for.

    The first file settles the `commit`, and the others come from that one even if the branch has moved meanwhile.
    """

    def __init__(self, location: Location) -> None:
        if location.sha256:
            raise UserError(f"{location.source} takes no sha256. Pin a model by its commit: hf:ORG/NAME@COMMIT.")
        self._name, _, self._revision = (location.model or "").partition("@")
        self.commit: str | None = None
        # Without hf:, the user may well have meant a path.
        guessed = "" if location.source.startswith("hf:") else " is no file or folder here, and as a model's name it"
        self._failure = f"{location.source}{guessed} cannot be fetched from Hugging Face"

    def find(self, *names: str) -> Path | None:
        """The first of these files that the model has."""
        try:
            from huggingface_hub import errors, hf_hub_download
        except ImportError:
            raise UserError(f"{self._failure} without an extra: pip install 'expframe[hub]'") from None
        offline_error = None
        for name in names:
            try:
                path = Path(hf_hub_download(self._name, name, revision=self.commit or self._revision or None))
            except errors.LocalEntryNotFoundError as error:
                # Offline, a later name may still be in the cache.
                offline_error = error
            except errors.EntryNotFoundError:
                continue
            except Exception as error:
                # The client's HTTP library, and so the types of its errors, change between its releases.
                reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
                raise UserError(
                    f"{self._failure}: {reason}. Check the name; a private or gated model needs `hf auth login`."
                ) from error
            else:
                # The cache keeps each file as snapshots/COMMIT/NAME, so this works offline too.
                self.commit = path.parents[name.count("/")].name
                return path
        if offline_error:
            raise UserError(
                f"{self._failure}: the hub does not answer or does not offer it, and {names[0]} is not in its cache. "
                "Check the name and the connection, or name a folder that holds the model."
            ) from offline_error
        return None
