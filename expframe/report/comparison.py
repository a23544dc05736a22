"""The runs of a folder, ranked: what every form of the report is made from."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from expframe.config.tree import lookup
from expframe.core.errors import UserError
from expframe.report import stored
from expframe.report.differences import settings_of
from expframe.report.entries import Entry, score_names, setting_names
from expframe.report.finding import run_folders
from expframe.report.ranking import Group, rank
from expframe.report.stored import StoredRun


@dataclass(frozen=True)
class Comparison:
    title: str
    runs: dict[Entry, StoredRun]
    """Best first."""
    groups: list[Group]
    notes: list[str]
    """What could not be read, and what cannot be compared."""

    @classmethod
    def of(cls, folder: Path) -> "Comparison":
        notes: list[str] = []
        found = [stored.read(path, folder) for path in run_folders(folder, notes.append)]
        if not found:
            raise UserError(
                " ".join([f"input: there is no run in {folder}, at any depth.", *notes, "Name a folder of runs."])
            )
        runs = {
            Entry(run.path, settings, run.status, run.metrics, run.monitor, run.higher_is_better): run
            for run, settings in settings_of(found).items()
        }
        groups = rank(runs)
        notes += [f"{run.name}: {problem}" for run in found for problem in run.problems]
        ranked = {entry: runs[entry] for group in groups for entry in group.entries}
        return cls(folder.resolve().name, ranked, groups, notes + _caveats(found))

    @cached_property
    def keys(self) -> list[str]:
        return setting_names(self.runs)

    @cached_property
    def scores(self) -> list[str]:
        """The monitored ones first."""
        monitors = {entry.monitor for entry in self.runs}
        return sorted(score_names(self.runs), key=lambda name: (name not in monitors, not name.startswith("dev.")))


def _caveats(runs: list[StoredRun]) -> list[str]:
    """Scores that share a column, but were not taken in the same way."""
    caveats = []
    for monitor in dict.fromkeys(run.monitor for run in runs if run.monitor):
        alike = [run for run in runs if run.monitor == monitor and run.status == "finished"]
        if len({run.digests.get("dev") for run in alike}) > 1:
            caveats.append(f"The runs that are ranked by {monitor} do not all have the same dev examples.")
        tested = [run for run in alike if any(name.startswith("test.") for name in run.metrics)]
        for key in ("data.test", "decode.beam_size", "decode.length_penalty", "decode.max_length"):
            if len({json.dumps(lookup(run.config, key), sort_keys=True) for run in tested}) > 1:
                caveats.append(f"The test scores were not all taken with the same {key}.")
    return list(dict.fromkeys(caveats))
