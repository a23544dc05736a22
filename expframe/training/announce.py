"""What a training says at its start and at its end."""

import math
from collections.abc import Iterator
from typing import Any

from expframe.config.compose import is_demo
from expframe.config.identity import differences
from expframe.config.tree import flatten
from expframe.core.console import format_metrics, format_shape, say, warn
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.graph import freezing
from expframe.graph.builder import Model
from expframe.hooks.training import Training
from expframe.runs.folder import ASIDE_SUFFIX, MANIFEST, RunFolder
from expframe.runs.job import Job
from expframe.runs.manifest import Manifest


def first_run(job: Job, manifest: Manifest, model: Model, corpus: Corpus) -> None:
    fork = manifest.forked_from
    say(f"First run in {job.folder}" + (f", from step {fork['step']:,} of {job.config.fork_from}" if fork else ""))
    origin = "" if job.config.data.dev else ", split off the training data"
    say(f"  {len(corpus.train):,} training examples; {len(corpus.dev):,} dev examples{origin}")
    column = max(map(len, model.wires))
    for name in model.wires:
        shapes = [it.spec.shape for it in model.variables.values() if it.spec.component == name]
        if shapes:
            size = format_shape(shapes[0]) if len(shapes) == 1 else f"{sum(map(math.prod, shapes)):,} parameters"
            sources = [] if fork else manifest.sources.get(name, [])
            source, *notes = ("\n".join(it["summary"] for it in sources) or ("forked" if fork else "new")).split("\n")
            role = freezing.describe(job.config.model[name].freeze, model.local_names(name), bool(sources))
            say(f"\n  {'':{column}}  ".join([f"  {name:{column}}  {size}  {source}  {role}", *notes]))
    warn_of_new_feeders(model, manifest)
    if not fork and not job.config.run_dir and (sibling := _nearest_sibling(job.folder, manifest)):
        say(f"  Nearest run: {sibling[0]} ({'; '.join(sibling[1])})")


def warn_of_new_feeders(model: Model, manifest: Manifest) -> None:
    for frozen, feeder in [] if manifest.forked_from or manifest.starts else _frozen_after_new(model, manifest):
        warn(
            f"model.{frozen} is pretrained and frozen, but is fed by model.{feeder}, which is new: its inputs will not "
            f"mean what they meant. Start model.{feeder} from the same source, or let model.{frozen} learn."
        )


def _frozen_after_new(model: Model, manifest: Manifest) -> Iterator[tuple[str, str]]:
    new_feeders: dict[str, list[str]] = {}
    for name, wires in model.wires.items():
        before = list(dict.fromkeys(it for wire in wires.values() for it in new_feeders.get(wire.source, [])))
        # A component without variables passes on whatever feeds it.
        new_feeders[name] = [] if name in manifest.sources else [name] if model.local_names(name) else before
        if name in manifest.sources and freezing.component_thaw_step(model.config.model[name].freeze):
            yield from ((name, feeder) for feeder in before)


def _nearest_sibling(folder: RunFolder, manifest: Manifest) -> tuple[RunFolder, list[str]] | None:
    """So that a user who meant to continue a run sees which override made a new one."""
    found = []
    for file in sorted(folder.path.parent.glob(f"*/{MANIFEST}")):
        if file.parent != folder.path and not file.parent.suffix.startswith(ASIDE_SUFFIX):
            try:
                found.append(
                    (RunFolder(file.parent), differences(Manifest.read(file).overrides, manifest.overrides, ()))
                )
            except UserError:
                continue
    nearest = min((entry for entry in found if entry[1]), key=lambda entry: len(entry[1]), default=None)
    return nearest and (nearest[0], [line.replace(": null ->", ": not given ->") for line in nearest[1]])


def conclusion(job: Job, training: Training) -> None:
    manifest, monitor = training.manifest, job.config.train.monitor
    for sample in manifest.samples:
        say("\n" + _sample(sample))
    early = f", early: dev {monitor} had stopped improving" if manifest.stopped_early else ""
    say(f"\nFinished at step {training.step:,} in {job.folder}{early}")
    say(f"The best checkpoint is of step {manifest.best_step:,}:")
    for split in ("dev", "test"):
        if split in manifest.metrics:
            say(f"  {split:4}  {format_metrics(manifest.metrics[split])}")
    further = job.command(f"train.steps={training.step + max(training.step // 2, 1)}", without=["restart"])
    if training.step == manifest.starts[-1]["step"] and not manifest.stopped_early:
        say(f"No step was taken, as the run had reached its limit. To go further:\n  {further}")
    elif manifest.best_step == training.step:
        say(f"It was still improving when it ended. To go further:\n  {further}")
    if demos := [key for key, value in flatten(job.stored).items() if is_demo(value)]:
        own = [f"{key}=FILE" for key in demos if not key.startswith(("data.dev.", "data.test."))]
        if any(key.startswith("data.train.") for key in demos):
            say("This data is synthetic, so the scores say nothing about real data. To train on your own:")
            say(f"  {job.command(*own, without=['restart', 'run_dir', 'train.steps'])}")


def _sample(sample: dict[str, Any]) -> str:
    column = max(map(len, sample))
    return "\n".join(f"  {name:{column}}  {value}" for name, value in sample.items())
