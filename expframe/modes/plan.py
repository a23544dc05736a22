"""mode=plan: what training would do. It builds the graph, and neither fills a variable nor writes to the run."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from expframe.contract.wires import Features, Table
from expframe.core.console import format_bytes, format_shape, say
from expframe.graph import freezing
from expframe.graph.checkpoints import stored_once
from expframe.graph.variables import Variable
from expframe.runs.job import Job
from expframe.training import announce
from expframe.training.trainer import Trainer


def run(job: Job) -> None:
    job.folder.require_writable()
    with ExitStack() as cleanup:
        trainer = Trainer(job, cleanup)
        say("\n".join(_start(job, trainer)))
        for name in trainer.model.wires:
            say(f"\n{name}: {job.config.model[name].target}")
            say("\n".join(f"  {label:10}  {fact}" for label, fact in _component(trainer, name)))
        say("\n" + "\n".join(_sizes(trainer)))
        announce.warn_of_new_feeders(trainer.model, trainer.training.manifest)


def _start(job: Job, trainer: Trainer) -> Iterator[str]:
    training, corpus, folder = trainer.training, trainer.beginning.corpus, job.folder
    manifest = training.manifest
    if not training.first_run:
        step = max(folder.checkpoints.steps(), default=manifest.step or 0)
        yield f"Would restore step {step:,} in {folder}, and read no pretrained source"
    else:
        step = manifest.forked_from["step"] if manifest.forked_from else 0
        fork = f", from step {step:,} of {job.config.fork_from}" if manifest.forked_from else ""
        yield f"Would be a first run in {folder}{fork}{', after moving the old run aside' * folder.has_trained}"
    left = 0 if manifest.stopped_early else max(0, training.last_step - step)
    yield (
        f"  {len(corpus.train):,} training examples and {len(corpus.dev):,} dev examples; "
        f"{left:,} steps to go, {training.steps_per_epoch:,} to an epoch"
    )


def _component(trainer: Trainer, name: str) -> Iterator[tuple[str, str]]:
    model, config = trainer.model, trainer.model.config.model[name]
    yield "inputs", ", ".join(f"{port} <- {wire}" for port, wire in config.inputs.items()) or "none"
    yield "outputs", ", ".join(f"{key} {_shape(it)}" for key, it in model.evaluation.outputs[name].items())
    variables = [it for it in model.variables.values() if it.spec.component == name]
    yield "parameters", f"{_count(variables):,}"
    for variable in variables:
        spec, parts = variable.spec, len(variable.shards)
        notes = [spec.dtype] * (spec.dtype != "float32") + [f"in {parts} partitions"] * (parts > 1)
        yield "", "  ".join([spec.local_name, format_shape(spec.shape), *notes])
    if variables:
        sources = trainer.training.manifest.sources.get(name, [])
        origin = "; ".join(it["summary"].replace("\n", "; ") for it in sources) or "new"
        fresh = trainer.training.first_run and not trainer.training.manifest.forked_from
        yield "values", origin if fresh else f"from the checkpoint (at first {origin})"
        role = freezing.describe(config.freeze, model.local_names(name), bool(sources))
        learns = any(variable not in trainer.train_step.frozen for variable in variables)
        yield "training", role + f", learning rate {model.config.optimizer.lr * config.lr_scale:g}" * learns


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


def _sizes(trainer: Trainer) -> Iterator[str]:
    variables, step = list(trainer.model.variables.values()), trainer.train_step
    learners = [it for it in variables if it.spec.trainable and it not in step.frozen]
    weights, state, once = _bytes(variables), _bytes(step.state), _bytes(stored_once(step.frozen))
    gradients = _bytes(it for it in learners if not it.spec.is_table)
    yield f"Parameters  {_count(variables):,}, of which {_count(learners):,} learn"
    yield (
        f"Memory      about {format_bytes(weights + state + gradients)}, besides activations and TensorFlow itself: "
        f"weights {format_bytes(weights)}, optimizer state {format_bytes(state)}, gradients {format_bytes(gradients)}"
    )
    shared = f", and {format_bytes(once)} of frozen variables once for all" if once else ""
    yield f"Checkpoint  {format_bytes(weights + state - once)} each{shared}"


def _count(variables: Iterable[Variable]) -> int:
    return sum(math.prod(variable.spec.shape) for variable in variables)


def _bytes(variables: Iterable[Variable]) -> int:
    return sum(variable.spec.bytes for variable in variables)
