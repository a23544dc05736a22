"""Finds the runs in a folder and reads what a report shows of each, without locking them or importing their classes.

Every value is converted to its type here, so that a damaged file spoils only its own part of the report.
"""

import json
import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from expframe.analysis.tables import Analysis
from expframe.config.identity import slug_of
from expframe.config.model import ADAPTER_SUFFIXES, LORA_SCALE, SAME_AS, FreezeConfig, adapted_matrix
from expframe.config.schema import Config
from expframe.config.structure import TARGET, structure, unstructure
from expframe.config.tree import Tree, map_texts, merged
from expframe.core import UserError
from expframe.core.redaction import is_redacted, redact, without_credentials
from expframe.files.run_files import ANALYSIS
from expframe.report.ranking import Entry
from expframe.runs import ASIDE_SUFFIX, CONFIG, MANIFEST, TRACEBACK, Manifest, RunFolder

_ASIDE = re.compile(rf".+{re.escape(ASIDE_SUFFIX)}(-\d+)?")
# Means and chart axes would overflow on larger numbers.
_LARGEST = 1e100
# The files that mark a run, a run that has lost its manifest, and a job that failed before it had one.
_RUN_MARKERS = ({MANIFEST}, {CONFIG, "metrics.jsonl", "checkpoints"}, {TRACEBACK, ".lock"})

Curve = list[tuple[int, float]]


@dataclass(frozen=True)
class Coverage:
    """How many of a vocabulary's words a vector file had, and which common ones it lacked."""

    words: int
    found: int
    token_share: float
    missed: list[str]


@dataclass(frozen=True)
class StoredComponent:
    """One component of a run's model: what feeds it, where its weights came from, and whether they learn."""

    name: str
    class_name: str
    inputs: list[str]
    """Components, and fields as `data.<field>`."""
    parameters: int
    origin: str
    """`pretrained`, `partly pretrained`, `forked` or `new`. Empty if it has no weights."""
    frozen: str
    """How far it is frozen, in words. Empty if all of it learns from the start."""
    sources: list[tuple[str, Coverage | None]]
    """A summary of each pretrained source, with its coverage if it holds word vectors."""
    has_lora: bool = False
    """If so, `frozen` speaks of its adapters."""
    same_as: str | None = None
    """The component whose weights it uses. Their number and their sources are listed there alone."""


@dataclass(eq=False)
class StoredRun(Entry):
    """A run, named by its path in the folder. What cannot be read keeps its default, and is in `problems`."""

    step: int | None = None
    best_step: int | None = None
    config: Tree = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    restores: list[int] = field(default_factory=list)
    components: list[StoredComponent] = field(default_factory=list)
    samples: list[dict[str, str]] = field(default_factory=list)
    analysis: Analysis | None = None
    """Of its best checkpoint."""
    problems: list[str] = field(default_factory=list)


def find_runs(root: Path, warn: Callable[[str], None]) -> Iterator[StoredRun]:
    """Each run at or below `root`, once. Links are followed last, so that a run is listed under its real name."""
    waiting, seen = deque([root]), set[str]()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                found = sorted(listing, key=lambda child: child.name, reverse=True)
        except FileNotFoundError:  # A trainer's temporary folder.
            continue
        except OSError as error:
            warn(f"{os.path.relpath(folder, root)} cannot be searched: {error.strerror}.")
            continue
        names = {child.name for child in found}
        if any(markers <= names for markers in _RUN_MARKERS):
            yield _read_run(folder, root)
        for child in filter(os.path.isdir, found):
            (waiting.append if child.is_symlink() else waiting.appendleft)(Path(child))


def _read_run(path: Path, root: Path) -> StoredRun:
    folder = RunFolder(path.absolute())
    run = StoredRun(path.resolve().name if path == root else path.relative_to(root).as_posix(), "unreadable")
    with _recording_problems(run, folder, TRACEBACK):
        if (path / TRACEBACK).is_file():
            run.status = "failed"
            last = (path / TRACEBACK).read_text("utf-8", "replace").strip().rpartition("\n")[2]
            run.problems.append(f"{TRACEBACK} ends: {redact(last)}")
    with _recording_problems(run, folder, MANIFEST):
        if folder.is_run or run.status != "failed":
            _read_files(run, folder, Manifest.read(folder.path / MANIFEST))
    if any(map(_ASIDE.fullmatch, path.relative_to(root).parts)):
        run.status = "set aside"
    return run


def _read_files(run: StoredRun, folder: RunFolder, manifest: Manifest) -> None:
    scores = {f"{split}.{name}": value for split, row in manifest.metrics.items() for name, value in row.items()}
    run.metrics = {name: _metric_value(value) for name, value in scores.items()}
    run.step, run.best_step = (None if step is None else _step(step) for step in (manifest.step, manifest.best_step))
    run.status, run.higher_is_better = str(manifest.status), bool(manifest.higher_is_better)
    with _recording_problems(run, folder, MANIFEST):
        run.digests = {split: str(digest) for split, digest in manifest.data.items()}
        run.restores = [_step(start["step"]) for start in manifest.starts if start["kind"] == "restore"]
        run.samples = [{name: str(value) for name, value in sample.items()} for sample in manifest.samples]
        run.name = _without_secret(run.name, manifest)
    with _recording_problems(run, folder, ANALYSIS):
        # A run that was continued may have found a better checkpoint since.
        run.analysis = analysis if (analysis := folder.analysis()) and analysis.step == run.best_step else None
    with _recording_problems(run, folder, "metrics.jsonl"):
        for record in folder.history.read():
            step, split = _step(record.pop("step")), record.pop("split")
            for name, value in record.items():
                run.curves.setdefault(f"{split}.{name}", []).append((step, _metric_value(value)))
    with _recording_problems(run, folder, CONFIG):
        # An older release stored secrets. And runs that differ only in a renewed token have the same settings.
        stored = map_texts(_normalised(folder.config()), without_credentials)
        if not stored["model"] or not all(isinstance(component, dict) for component in stored["model"].values()):
            raise ValueError("it has no model")
        # Keys that a later release added must not show as differences between runs.
        config = merged(_normalised(unstructure(Config())), stored)
        run.config, run.monitor = config, f"dev.{config['train']['monitor']}"
        with _recording_problems(run, folder, "the model's description"):
            run.components = _components(config["model"], manifest)


def _without_secret(name: str, manifest: Manifest) -> str:
    """An older release spelt a URL's secret out in the slug. Its hash is enough to find the folder by."""
    if not is_redacted(redact(str(manifest.overrides))):
        return name
    slug = slug_of(manifest.overrides)
    first_key, (parent, slash, own) = slug.partition("-")[0], name.rpartition("/")
    found = re.fullmatch(rf"{re.escape(first_key)}.*(-[0-9a-f]{{8}}.*)", own)
    return f"{parent}{slash}{first_key}*{found[1]}" if found and not own.startswith(slug) else name


@contextmanager
def _recording_problems(run: StoredRun, folder: RunFolder, what: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # Reports get shared, so the run's absolute path is left out.
        run.problems.append(" ".join(str(error).replace(str(folder.path), "").lstrip("/\\").split()))
    except OSError as error:
        run.problems.append(f"{what} cannot be read: {error.strerror}.")
    except Exception as error:  # Any value in a damaged file may be of any type.
        run.problems.append(f"{what} is damaged ({type(error).__name__}: {error}).")


def _normalised(config: Tree) -> Tree:
    """The config in JSON's types, with 8.0 read as 8 so that both compare and print alike."""

    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() and abs(value) < 1e9 else value

    return json.loads(json.dumps(config, default=str), parse_float=number)


def _metric_value(value: Any) -> float:
    number = float(value)
    return math.copysign(math.inf, number) if abs(number) > _LARGEST else number


def _step(value: Any) -> int:
    if not 0 <= value < _LARGEST:
        raise ValueError(f"{value} is not a step")
    return int(value)


def _components(model: Mapping[str, Any], manifest: Manifest) -> list[StoredComponent]:
    """In topological order, inputs first."""
    owners = {name: _component(name, config, manifest) for name, config in model.items() if TARGET in config}
    components = {name: owners.get(name) or _shared(name, config, owners) for name, config in model.items()}
    order = TopologicalSorter({name: component.inputs for name, component in components.items()}).static_order()
    return [components[name] for name in order if name in components]


def class_name(target: object) -> str:
    """A built-in class's bare name, or the whole path of a user's class."""
    return re.sub(r"^expframe\.\w+\.", "", str(target))


def _component(name: str, config: Mapping[str, Any], manifest: Manifest) -> StoredComponent:
    shapes = {key: facts["shape"] for key, facts in manifest.variables.items() if key.startswith(f"{name}/")}
    sources = manifest.sources.get(name, [])
    has_lora = bool(config.get("lora")) and any(key.endswith(LORA_SCALE) for key in shapes)
    bases = {key for key in shapes if not (has_lora and key.endswith(ADAPTER_SUFFIXES))}
    # A source that lists no variables, such as a grafted graph, fills them all.
    filled = {variable for source in sources for variable in source.get("variables", shapes)}
    if sources:
        origin = "pretrained" if filled >= bases else "partly pretrained"
    else:
        origin = "" if not shapes else "forked" if manifest.forked_from else "new"
    names = [key.partition("/")[2] for key in shapes]
    if has_lora:
        variables = [[name, matrix] for name in names if (matrix := adapted_matrix(name))]
    else:
        variables = [[name] for name in names]
    return StoredComponent(
        name=name,
        class_name=class_name(config[TARGET]),
        inputs=_feeders(config),
        parameters=sum(math.prod(map(int, shape)) for shape in shapes.values()),
        origin=origin,
        frozen="frozen" if sources and not shapes else _describe_freeze(config.get("freeze", False), variables),
        sources=[(redact(str(source["summary"])), _coverage(source.get("coverage"))) for source in sources],
        has_lora=has_lora,
    )


def _shared(name: str, config: Mapping[str, Any], owners: Mapping[str, StoredComponent]) -> StoredComponent:
    owner = owners[config[SAME_AS]]
    return replace(owner, name=name, inputs=_feeders(config), parameters=0, sources=[], same_as=owner.name)


def _feeders(config: Mapping[str, Any]) -> list[str]:
    wires = (str(wire).split(".") for wire in config.get("inputs", {}).values())
    return list(dict.fromkeys(".".join(wire[: 2 if wire[0] == "data" else 1]) for wire in wires))


def _describe_freeze(freeze: Any, variables: list[list[str]]) -> str:
    """Each variable is given by the names that a pattern may match it by."""
    if freeze is False:
        return ""
    rule = FreezeConfig() if freeze is True else structure(FreezeConfig, freeze)
    covered = sum(rule.covers(*names) for names in variables)
    if not covered or rule.until_step == 0:
        return ""
    extent = "frozen" if covered == len(variables) else "partly frozen"
    return extent if rule.until_step is None else f"{extent} until step {rule.until_step:,}"


def _coverage(facts: Mapping[str, Any] | None) -> Coverage | None:
    if facts is None:
        return None
    words, found = int(facts["words"]), int(facts["found"])
    if not 0 <= found <= words:
        raise ValueError(f"{found} of {words} words were found")
    return Coverage(words, found, float(facts["token_share"]), list(map(str, facts["missed"])))
