"""Loads a run's model, or one of its tables, with the weights that `checkpoint` chooses. It writes nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from expframe.config.data import DataConfig
from expframe.config.model import NEVER
from expframe.config.schema import Average, CheckpointChoice, Config
from expframe.contract import zeros
from expframe.core import UserError, listing, suggest, tf, v1, warn
from expframe.core.devices import preferring_threads
from expframe.core.memory import require_memory
from expframe.data.columns import Examples
from expframe.data.reading import collect
from expframe.graph import CPU, DamagedCheckpoint, Model, Restorer, Variable, lora, session_config, shard_count
from expframe.graph.session import gpu_memory
from expframe.graph.threads import threads_for
from expframe.inference.ensemble import Member
from expframe.inference.predictor import Predictor, Ranked
from expframe.runs import RunFolder
from expframe.runs.ensemble import other_members
from expframe.runs.precision import precision_of
from expframe.sources.adapters import has_adapter, read_merged
from expframe.sources.base import VariableSpec
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.sources.resources import StoredResources
from expframe.vectors import Vectors

_ATTEMPTS = 20

T = TypeVar("T")


class TrainedModel:
    """A run's model in a graph and a session of its own, which `with` closes. Its weights are those of `steps`.

    With `ensemble`, the other runs' models are in that graph too, and `others` has the steps of each.
    """

    def __init__(self, config: Config, folder: RunFolder) -> None:
        predicting = config.mode in ("predict", "serve")
        # Metrics and samples are of the single best answer, whatever `decode` asks of prediction.
        decode = config.decode if predicting else replace(config.decode, n_best=1, scores=False)
        members = other_members(config, folder)
        with tf.Graph().as_default():
            self.model = build_stored_model(config, folder, precision_of(config, folder))
            others = [(run, build_stored_model(own, run, self.model.precision)) for own, run in members]
            self.predictor = Predictor(self.model, decode, [Member(str(run), model) for run, model in others])
            if predicting and self.predictor.predicts:
                self.predictor.heads.check_decode_options(self.predictor.heads.choose())
            if others:
                variables = (
                    variable for model in self.predictor.ensemble.models for variable in model.variables.values()
                )
                size = sum(variable.spec.bytes for variable in variables)
                require_memory(size, "this ensemble", "Leave a run out, or use more memory.", gpu_memory())
            with preferring_threads(threads_for(config)):
                self.session, self.steps = restore_model(self.model, folder)
            self.others = [(run, restore_model(model, run, self.session)[1]) for run, model in others]

    def __enter__(self) -> "TrainedModel":
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def evaluate(self, examples: Examples) -> dict[str, float]:
        return self.predictor.evaluate(self.session, examples)

    def rank(self, inputs: Sequence[Any], origin: str, before: int = 0) -> list[Ranked]:
        """The answers to each input, as `collect_inputs` takes them. `before` examples of the input came first."""
        examples = collect_inputs(inputs, self.model.config.data, origin)
        return self.predictor.rank(self.session, examples, numbers=range(before, before + len(examples)))


def collect_inputs(inputs: Sequence[Any], data: DataConfig, origin: str) -> Examples:
    """Each input is a mapping by field, or a lone field's value. Errors call the inputs `origin`."""
    if len(data.inputs) == 1:
        inputs = [value if isinstance(value, Mapping) else {data.inputs[0]: value} for value in inputs]
    return collect(inputs, data, data.inputs, origin)


def build_stored_model(config: Config, folder: RunFolder, precision: str = "float32") -> Model:
    """Builds a run's model in the default graph, without weights. `restore_model` gives it those."""
    return Model(config, folder.load_fields(config.data), StoredResources(folder), merged=True, precision=precision)


def restore_model(model: Model, folder: RunFolder, shared: v1.Session | None = None) -> tuple[v1.Session, list[int]]:
    """A session of the default graph with the weights that `checkpoint` chooses, and the steps that they are from.

    Each variable that LoRA adapts holds its merged weights. The adapters can still be read. `shared` is a
    session to use, which holds other models of the graph.
    """
    model.require_memory(list(model.variables.values()), "this model")
    saver = Restorer(model.variables.values())
    changing = [variable for variable in model.variables.values() if model.thaw_step(variable) != NEVER]
    choice = model.config.checkpoint
    session, steps = read_chosen(folder, choice, lambda steps: _open_session(saver, changing, folder, steps, shared))
    if model.adapters:
        lora.merge(session, model.adapters.values())
    return session, steps


def _open_session(
    saver: Restorer, averaged: Iterable[Variable], folder: RunFolder, steps: list[int], shared: v1.Session | None = None
) -> v1.Session:
    """A session with the weights of the last of `steps`, except that `averaged` hold their mean over all of them."""
    # A new session for each attempt, because a restore over values that are there already holds both in memory.
    session = shared or v1.Session(config=session_config())
    *older, newest = map(folder.checkpoints.prefix, steps)
    try:
        saver.restore(session, newest)
        if older:
            saver.average(session, averaged, older)
    except BaseException:
        if not shared:
            session.close()
        raise
    return session


def read_chosen(folder: RunFolder, choice: CheckpointChoice, read: Callable[[list[int]], T]) -> tuple[T, list[int]]:
    """Calls `read` with the steps that `choice` means, oldest first, and returns its result with those steps.

    Readers take no lock, so a trainer can prune a checkpoint while it is read. The choice is then made again.
    """
    for _ in range(_ATTEMPTS):
        present = folder.checkpoints.steps()
        try:
            steps = _choose_steps(folder, choice, present)
            result = read(steps)
        except (UserError, OSError) as error:
            if folder.checkpoints.steps() != present:
                continue
            if isinstance(error, DamagedCheckpoint) and (others := [step for step in present if step not in steps]):
                raise UserError(f"{error}\nName another, as in checkpoint={others[-1]}.") from error
            raise
        else:
            if len(steps) > 1 and steps[0] == 0:
                warn("the average includes step 0, which holds the weights from before training.")
            folder.warn_if_doubtful(steps[-1])
            return result, steps
    raise UserError(
        f"the checkpoints of {folder} were replaced {_ATTEMPTS} times while they were read. "
        "Stop its training, or continue it with a higher train.keep_last or train.checkpoint_every."
    )


def describe_steps(steps: list[int]) -> str:
    return f"step {steps[0]:,}" if len(steps) == 1 else f"the average of steps {listing(steps)}"


def _choose_steps(folder: RunFolder, choice: CheckpointChoice, present: list[int]) -> list[int]:
    if not present:
        raise UserError(f"the checkpoints of {folder} are missing from {folder.checkpoints.path}.")
    best = folder.manifest().best_step
    available = f"It has steps: {', '.join(f'{step} (best)' if step == best else str(step) for step in present)}."
    if isinstance(choice, Average):
        if choice.average > len(present):
            raise UserError(
                f"checkpoint.average: {folder} has fewer than {choice.average} checkpoints. {available} "
                "A higher train.keep_last keeps more."
            )
        return present[-choice.average :]
    if choice == "last" or (choice == "best" and best is None):  # There is no best until the first evaluation.
        return present[-1:]
    step = best if choice == "best" else choice
    if step not in present:
        which = f"the best checkpoint, of step {step}," if choice == "best" else f"step {step}"
        raise UserError(
            f"checkpoint: {which} is missing from {folder}. {available} Name one, as in checkpoint={present[-1]}."
        )
    return [step]


def read_vectors(folder: RunFolder, component: str, choice: CheckpointChoice) -> tuple[Vectors, list[int]]:
    """A table and the steps that it is from, without building the model. Rows that have no words are numbered."""
    variables = folder.manifest().variables
    tables = [name.removesuffix("/table") for name in variables if name.endswith("/table")]
    if component not in tables:
        raise UserError(f"component: {folder} has no table in a component {component}. {suggest(component, tables)}")
    matrix, steps = read_chosen(folder, choice, lambda steps: _read_table(folder, component, steps))
    matrix = np.require(matrix, np.float32, "W")
    if not (field := variables[f"{component}/table"]["rows"]):
        return Vectors([str(row) for row in range(len(matrix))], matrix), steps
    rows = folder.load_token_field(field).rows_by_word()
    return Vectors(list(rows), matrix[list(rows.values())]), steps


def _read_table(folder: RunFolder, component: str, steps: list[int]) -> np.ndarray:
    name, newest = f"{component}/table", CheckpointReader(str(folder.checkpoints.prefix(steps[-1])))

    def read(name: str) -> np.ndarray:
        if len(steps) == 1 or not (shape := tuple(newest.shapes[name])):
            return newest.read(name)
        spec = VariableSpec(component, name.partition("/")[2], shape, newest.dtypes[name], is_table=True)
        with tf.Graph().as_default():
            table = Variable(spec, zeros, [CPU] * shard_count(spec))
            with _open_session(Restorer([table]), [table], folder, steps) as session:
                return table.read(session)

    return read_merged(read, name) if has_adapter(name, newest.shapes) else read(name)
