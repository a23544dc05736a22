"""A stored model's components: what feeds each, where its weights came from, and whether they learn."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, Literal

from expframe.config.model import FreezeConfig
from expframe.config.structure import TARGET, structure
from expframe.runs.manifest import Manifest


@dataclass(frozen=True)
class Coverage:
    words: int
    found: int
    token_share: float
    missed: list[str]


@dataclass(frozen=True)
class Source:
    summary: str
    coverage: Coverage | None


@dataclass(frozen=True)
class Part:
    name: str
    kind: str
    feeders: list[str]
    """Components, and fields as `data.<field>`."""
    parameters: int
    origin: Literal["pretrained", "partly pretrained", "forked", "new", ""]
    """Empty where there are no weights."""
    frozen: str
    """How far it is frozen, in words. Empty if all of it learns from the start."""
    sources: list[Source]


def parts_of(model: Mapping[str, Any], manifest: Manifest) -> list[Part]:
    """Each after those that feed it."""
    parts = {name: _part(name, component, manifest) for name, component in model.items()}
    order = TopologicalSorter({name: part.feeders for name, part in parts.items()}).static_order()
    return [parts[name] for name in order if name in parts]


def class_name(target: object) -> str:
    """Ours go by their last name, and users' by their whole path."""
    return re.sub(r"^expframe\.\w+\.", "", str(target))


def _part(name: str, component: Mapping[str, Any], manifest: Manifest) -> Part:
    shapes = {key: it["shape"] for key, it in manifest.variables.items() if key.startswith(f"{name}/")}
    records = manifest.sources.get(name, [])
    wires = (str(wire).split(".") for wire in component.get("inputs", {}).values())
    # A source that lists no variables, such as a grafted graph, fills them all.
    filled = {variable for record in records for variable in record.get("variables", shapes)}
    return Part(
        name=name,
        kind=class_name(component[TARGET]),
        feeders=list(dict.fromkeys(".".join(wire[: 2 if wire[0] == "data" else 1]) for wire in wires)),
        parameters=sum(math.prod(map(int, shape)) for shape in shapes.values()),
        origin=("pretrained" if filled >= shapes.keys() else "partly pretrained")
        if records
        else ("" if not shapes else "forked" if manifest.forked_from else "new"),
        frozen="frozen"
        if records and not shapes
        else _frozen(component.get("freeze", False), [key.partition("/")[2] for key in shapes]),
        sources=[Source(str(it["summary"]), _coverage(it.get("coverage"))) for it in records],
    )


def _frozen(freeze: Any, variables: list[str]) -> str:
    if freeze is False:
        return ""
    rule = FreezeConfig() if freeze is True else structure(FreezeConfig, freeze)
    covered = sum(map(rule.covers, variables))
    if not covered or rule.until_step == 0:
        return ""
    extent = "frozen" if covered == len(variables) else "partly frozen"
    return extent if rule.until_step is None else f"{extent} until step {rule.until_step:,}"


def _coverage(facts: Mapping[str, Any] | None) -> Coverage | None:
    if facts is None:
        return None
    coverage = Coverage(
        int(facts["words"]), int(facts["found"]), float(facts["token_share"]), list(map(str, facts["missed"]))
    )
    if not 0 <= coverage.found <= coverage.words:
        raise ValueError(f"{coverage.found} of {coverage.words} words were found")
    return coverage
