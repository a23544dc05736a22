"""Describes a run from its run.json and config.yaml, without loading its model."""

from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from expframe.config.model import SAME_AS
from expframe.config.structure import TARGET
from expframe.core import UserError, format_metrics, warn
from expframe.runs.folder import RunFolder
from expframe.runs.integrity import verify_outline
from expframe.runs.manifest import Manifest


def describe(run: RunFolder) -> str:
    manifest, config = run.manifest(), run.config()
    verify_outline(run.path, config)
    try:
        run.verify()
    except UserError as error:
        warn(str(error))
    lines = [f"{run}: a run", *(f"  {label:<9} {fact}" for label, fact in _describe_progress(run, manifest))]
    for name, component in config["model"].items():
        lines += ["", *_describe_component(name, component, manifest)]
    return "\n".join(lines)


def _describe_progress(run: RunFolder, manifest: Manifest) -> Iterator[tuple[str, str]]:
    yield "status", manifest.status + (", stopped early" if manifest.stopped_early else "")
    best = "" if manifest.best_step is None else f"; the best is {manifest.best_step:,}"
    yield "step", "no checkpoint yet" if manifest.step is None else f"{manifest.step:,}{best}"
    yield "kept", ", ".join(f"step-{step}" for step in run.checkpoints.steps()) or "none"
    yield "starts", ", ".join(f"{start['kind']} at {start['step']:,}" for start in manifest.starts) or "none"
    if fork := manifest.forked_from:
        yield "fork of", f"{fork['path']}, step {fork['step']:,}"
    for split, metrics in manifest.metrics.items():
        yield split, format_metrics({name: value for name, value in metrics.items() if value is not None})


def _describe_component(name: str, settings: Mapping[str, Any], manifest: Manifest) -> Iterator[str]:
    yield f"{name}: {settings.get(TARGET) or f'the same as {settings[SAME_AS]}'}"
    for key in ("inputs", "freeze", "lora"):
        if value := settings.get(key):
            yield f"  {key:<9} {_one_line_yaml(value)}"
    for source in manifest.sources.get(name, []):
        summary = source["summary"].replace("\n", "; ")
        yield "  ".join(filter(None, [f"  {'source':<9} {summary}", source.get("checksum")]))
    shapes = {key: facts["shape"] for key, facts in manifest.variables.items() if key.startswith(f"{name}/")}
    for key, shape in shapes.items():
        yield f"  {key:<{max(map(len, shapes))}}  {shape}"


def _one_line_yaml(value: Any) -> str:
    given = {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
    return yaml.safe_dump(given, default_flow_style=True, width=1 << 16, sort_keys=False).splitlines()[0]
