"""Describes a model and its data before training: briefly at a first run, and in full for mode=plan."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from expframe.config.identity import differences
from expframe.config.model import NEVER
from expframe.contract import Features, Table
from expframe.core import UserError, format_bytes, format_shape, say, warn
from expframe.core.devices import describe_device
from expframe.data.running_text import running_text
from expframe.data.summary import Fact, describe_corpus, format_facts
from expframe.graph import Model, TrainStep, Variable, stored_once
from expframe.hooks.context import TrainingContext
from expframe.runs import ASIDE_SUFFIX, MANIFEST, Job, Manifest, RunFolder
from expframe.training.start import StartPlan


def print_first_run(job: Job, plan: StartPlan, model: Model, last_step: int) -> None:
    manifest, fork = plan.manifest, plan.manifest.forked_from
    origin = f", from step {fork['step']:,} of {job.config.fork_from}" if fork else ""
    say(f"First run in {job.folder}{origin}, on {describe_device()}")
    say(format_facts([*_describe_data(plan), *_describe_weights(model, plan)]))
    _warn_of_new_components(model, manifest)
    if fork and last_step <= fork["step"]:
        warn(f"a fork counts on from step {fork['step']:,}, so it will take no step. Set train.steps higher than that.")
    if not fork and not job.config.run_dir:
        _print_nearest_run(job.folder, manifest)


def print_plan(context: TrainingContext, plan: StartPlan, model: Model, train_step: TrainStep) -> None:
    say("\n".join(_describe_start(context, plan)))
    for name in model.wires:
        config = model.config.model[name]
        say(f"\n{name}: {config.target}" + (f", the same as {config.same_as}" if config.same_as else ""))
        say("\n".join(f"  {label:10}  {fact}" for label, fact in _describe_component(name, plan, model, train_step)))
    say("\n" + "\n".join(_describe_sizes(model, train_step)))
    _warn_of_new_components(model, plan.manifest)


def _describe_data(plan: StartPlan) -> list[Fact]:
    facts = list(describe_corpus(plan.corpus, plan.fields))
    if text := running_text(plan.fields):
        windows = f"{len(plan.examples.train):,} windows of {text.config.window:,} tokens"
        facts.insert(-1, ("running text", f"the lines end to end make {windows} to train on"))
    # The fields come last. A file may be called like one.
    files, fields = facts[: -len(plan.fields)], facts[-len(plan.fields) :]
    return [*files, *((name, "\n".join(filter(None, [fact, plan.field_notes.get(name)]))) for name, fact in fields)]


def _describe_weights(model: Model, plan: StartPlan) -> Iterator[Fact]:
    is_fork = bool(plan.manifest.forked_from)
    for name in model.wires:
        if owner := model.config.model[name].same_as:
            yield name, f"the same as {owner}"
        elif variables := _without_adapters(model.variables_of(name)):
            size = f"{_count(variables):,} parameters" if variables[1:] else format_shape(variables[0].spec.shape)
            summaries = [source["summary"] for source in plan.sources_read.get(name, [])]
            origin, *notes = "\n".join(["forked", *summaries] if is_fork else summaries or ["new"]).split("\n")
            role = _describe_training(model, name, pretrained=bool(summaries) and not is_fork)
            yield name, "\n".join([f"{size}  {origin}  {role}", *notes])


def _warn_of_new_components(model: Model, manifest: Manifest) -> None:
    if not (manifest.forked_from or manifest.starts):
        _warn_of_lora_on_new_weights(model, manifest)
        _warn_of_frozen_components_with_new_inputs(model, manifest)


def _warn_of_lora_on_new_weights(model: Model, manifest: Manifest) -> None:
    for name in model.wires:
        component = model.config.model[name]
        if component.lora and (component.same_as or name) not in manifest.sources:
            warn(f"model.{name} is not pretrained, so with `lora` nearly all of its weights stay random.")


def _warn_of_frozen_components_with_new_inputs(model: Model, manifest: Manifest) -> None:
    # For each component, the newly initialised components that its output comes from.
    new_origins: dict[str, list[str]] = {}
    for name, wires in model.wires.items():
        feeders = list(dict.fromkeys(new for wire in wires.values() for new in new_origins.get(wire.source, [])))
        owner = model.config.model[name].same_as or name
        if owner not in manifest.sources:
            # A component without variables passes on whatever feeds it.
            new_origins[name] = [owner] if model.variables_of(name) else feeders
        elif model.config.model[name].thaw_step():
            for feeder in feeders:
                warn(
                    f"model.{name} is pretrained and frozen, but is fed by model.{feeder}, which is new: its inputs "
                    f"will not mean what they meant. Start model.{feeder} from the same source, or let model.{owner} "
                    "learn."
                )


def _print_nearest_run(folder: RunFolder, manifest: Manifest) -> None:
    """So that a user who meant to continue a run sees which override made a new one."""
    siblings = {}
    for file in sorted(folder.path.parent.glob(f"*/{MANIFEST}")):
        if file.parent != folder.path and not file.parent.suffix.startswith(ASIDE_SUFFIX):
            with suppress(UserError):
                if changes := differences(RunFolder(file.parent).manifest().overrides, manifest.overrides, ()):
                    siblings[file.parent] = [change.replace(": null ->", ": not given ->") for change in changes]
    if siblings:
        nearest = min(siblings, key=lambda path: len(siblings[path]))
        say(f"  Nearest run: {nearest} ({'; '.join(siblings[nearest])})")


def _describe_start(context: TrainingContext, plan: StartPlan) -> Iterator[str]:
    folder, manifest = context.folder, plan.manifest
    if plan.first_run:
        step = manifest.forked_from["step"] if manifest.forked_from else 0
        fork = f", from step {step:,} of {context.config.fork_from}" if manifest.forked_from else ""
        restart = ", after moving the old run aside" if folder.has_trained else ""
        yield f"Would be a first run in {folder}{fork}{restart}"
    else:
        step = max(folder.checkpoints.steps(), default=manifest.step or 0)
        yield f"Would restore step {step:,} in {folder}, and read no pretrained source"
    steps_left = 0 if manifest.stopped_early else max(0, context.last_step - step)
    steps = "steps", f"{steps_left:,} steps to go, {context.steps_per_epoch:,} to an epoch"
    yield format_facts([*_describe_data(plan), steps])


def _describe_component(name: str, plan: StartPlan, model: Model, train_step: TrainStep) -> Iterator[tuple[str, str]]:
    config, variables = model.config.model[name], model.variables_of(name)
    yield "inputs", ", ".join(f"{port} <- {wire}" for port, wire in config.inputs.items()) or "none"
    yield "outputs", ", ".join(f"{key} {_shape(output)}" for key, output in model.evaluation.outputs[name].items())
    if config.same_as:
        yield "parameters", f"those of {config.same_as}"
        return
    yield "parameters", f"{_count(variables):,}"
    for variable in variables:
        dtype = "" if variable.spec.dtype == "float32" else f"  {variable.spec.dtype}"
        partitions = f"  in {len(variable.shards)} partitions" if len(variable.shards) > 1 else ""
        yield "", f"{variable.spec.local_name}  {format_shape(variable.spec.shape)}{dtype}{partitions}"
    if variables:
        sources = plan.manifest.sources.get(name, [])
        origin = "; ".join(source["summary"].replace("\n", "; ") for source in sources) or "new"
        initialises = plan.first_run and not plan.manifest.forked_from
        yield "values", origin if initialises else f"from the checkpoint (at first {origin})"
        role = _describe_training(model, name, pretrained=bool(sources))
        if any(variable not in train_step.frozen for variable in variables):
            role += f", learning rate {model.config.optimizer.lr * config.lr_scale:g}"
        yield "training", role


def _describe_training(model: Model, component: str, pretrained: bool) -> str:
    variables = model.variables_of(component)
    if not (lora := model.config.model[component].lora):
        return _describe_freezing(model, variables) or ("fine-tuned" if pretrained else "trained")
    factors = [variable for variable in variables if variable.spec.is_adapter and variable.spec.trainable]
    learning = _count(factor for factor in factors if model.thaw_step(factor) != NEVER)
    matrices = "1 matrix" if len(factors) == 2 else f"{len(factors) // 2:,} matrices"
    adapters = f"LoRA of rank {lora.rank} on {matrices}: {learning:,} parameters learn"
    return "; ".join(filter(None, [adapters, _describe_freezing(model, factors)]))


def _describe_freezing(model: Model, variables: list[Variable]) -> str:
    if not (steps := list(filter(None, map(model.thaw_step, variables)))):
        return ""
    part = "frozen" if len(steps) == len(variables) else f"{len(steps)} of {len(variables)} variables frozen"
    ends = [f"{step:,}" for step in sorted(set(steps) - {NEVER})]
    return f"{part}{', some' if NEVER in steps else ''} until step {' or '.join(ends)}" if ends else part


def _shape(output: Any) -> str:
    if isinstance(output, Table):
        return f"[{output.rows}, {output.width}]"
    if not isinstance(output, Features):
        return f"({type(output).__name__.lower()})"
    if output.values.shape.rank is None:
        return "[?]"
    names = {0: "batch", 1: "?" if output.lengths is None else "time"}
    sizes = (names.get(axis, "?") if size is None else str(size) for axis, size in enumerate(output.values.shape))
    return f"[{', '.join(sizes)}]"


def _describe_sizes(model: Model, train_step: TrainStep) -> Iterator[str]:
    variables = list(model.variables.values())
    trained = [variable for variable in variables if variable.spec.trainable and variable not in train_step.frozen]
    weights, state, shared = _bytes(variables), _bytes(train_step.state), _bytes(stored_once(train_step.frozen))
    gradients = _bytes(variable for variable in trained if not variable.spec.is_table)
    yield f"Parameters  {_count(variables):,}, of which {_count(trained):,} learn"
    yield (
        f"Memory      about {format_bytes(weights + state + gradients)}, besides activations and TensorFlow itself: "
        f"weights {format_bytes(weights)}, optimizer state {format_bytes(state)}, gradients {format_bytes(gradients)}"
    )
    frozen = f", and {format_bytes(shared)} of frozen variables once for all" if shared else ""
    yield f"Checkpoint  {format_bytes(weights + state - shared)} each{frozen}"


def _without_adapters(variables: Iterable[Variable]) -> list[Variable]:
    return [variable for variable in variables if not variable.spec.is_adapter]


def _count(variables: Iterable[Variable]) -> int:
    return sum(math.prod(variable.spec.shape) for variable in variables)


def _bytes(variables: Iterable[Variable]) -> int:
    return sum(variable.spec.bytes for variable in variables)
