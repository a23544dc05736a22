"""mode=cache: lists the caches with their sizes, and clears one kind or all."""

from collections.abc import Iterable
from pathlib import Path

from expframe.config.overrides import key_of
from expframe.core import UserError, choose, format_bytes, listing, say, warn
from expframe.files.cache import KINDS, cache_root, kind_folder
from expframe.files.cache_contents import Entry, find_entries, size_on_disk
from expframe.files.hub import hub_cache
from expframe.runs import Job

_KEYS = ("mode", "clear", "config_dir")
_HUB_NAMES = ("hf", "hub", "huggingface")
_HUB_ADVICE = "Other programs share it, so expframe never clears it. See `hf cache --help`."


def run(job: Job) -> None:
    if others := job.arguments(without=_KEYS):
        raise UserError(f"{key_of(others[0])} has no effect on mode=cache, which takes only clear=KIND or clear=all.")
    if cache_root().exists() and not cache_root().is_dir():
        raise UserError(f"the cache {cache_root()} is not a folder. Set EXPFRAME_CACHE to one.")
    if (clear := job.raw_config.clear) is None:
        _list()
    elif clear.lower() in _HUB_NAMES:
        raise UserError(f"clear: Hugging Face's cache is not expframe's own. {_HUB_ADVICE}")
    else:
        _clear(choose({kind: [kind] for kind in KINDS} | {"all": list(KINDS)}, clear, "clear"))


def _list() -> None:
    found = {kind: find_entries(kind) for kind in KINDS}
    everything = [entry for entries, _ in found.values() for entry in entries]
    rows = [(kind, entries, KINDS[kind].holds) for kind, (entries, _) in found.items()]
    say(f"The cache is in {cache_root()}{'' if cache_root().exists() else ', which does not exist yet'}")
    for name, entries, holds in [*rows, ("all", everything, "")]:
        say(f"  {name:9}  {_size(entries):>9}  {_count(entries):13}  {holds}".rstrip())
    _mention_others([path for _, others in found.values() for path in others])
    if any(entry.paths for entry in everything):
        say("To empty one kind, or all:\n  python -m expframe mode=cache clear=KIND")
    if (hub := hub_cache()) and hub.is_dir():
        say(f"Hugging Face's cache has {format_bytes(size_on_disk(hub))} in {hub}\n  {_HUB_ADVICE}")


def _clear(kinds: Iterable[str]) -> None:
    """One entry that cannot be deleted does not spare the others."""
    failures = []
    for kind in kinds:
        entries, others = find_entries(kind)
        removed, in_use = list[Entry](), list[Entry]()
        for entry in entries:
            try:
                (removed if entry.remove() else in_use).append(entry)
            except OSError as error:
                failures.append(f"{kind_folder(kind)} cannot be emptied: {error.strerror}")
        say(f"Removed {_count(removed)} of {kind}: {_size(removed)}")
        if in_use:
            names = listing(entry.lock.with_suffix("") for entry in in_use)
            warn(f"these are left, as a running job may be using them. Clear again when it has ended: {names}")
        _mention_others(others)
    if failures:
        raise UserError(f"{'; '.join(dict.fromkeys(failures))}. Run the command as a user who may write there.")


def _mention_others(paths: list[Path]) -> None:
    if paths:
        say(f"Not made by expframe, so neither counted nor cleared: {listing(paths, most=5)}")


def _size(entries: Iterable[Entry]) -> str:
    return format_bytes(sum(entry.size for entry in entries))


def _count(entries: Iterable[Entry]) -> str:
    count = sum(bool(entry.paths) for entry in entries)
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
