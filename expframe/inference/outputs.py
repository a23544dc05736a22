"""Computes any output of a component, such as sentence vectors, as an array or as an .npy file."""

from array import array
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from expframe.config.data import DataConfig
from expframe.config.schema import Config
from expframe.contract import Features, Loss, Prediction, Table
from expframe.core import Tensor, UserError, format_shape, progress, suggest, tell, tf
from expframe.data.fields import token_fields
from expframe.files.locations import Location
from expframe.files.outputs import open_output
from expframe.graph import Model
from expframe.graph.builder import ModelOutputs
from expframe.graph.wiring import LENGTH
from expframe.inference.streaming import BATCHES_PER_CHUNK, describe_chunk, read_inputs
from expframe.inference.trained import TrainedModel, collect_inputs, describe_steps
from expframe.runs import RunFolder

# Nobody waits for part of an array, and text is small, so it is sorted by length in chunks of this many examples.
_TEXTS_PER_CHUNK = 16_384
_PROBABILITIES = "probabilities"


class ComponentOutput:
    """One output of a trained model. `name` is a wire such as `encoder.pooled`, or a sequence's with `.length`."""

    def __init__(self, trained: TrainedModel, name: str) -> None:
        self._trained, self._name = trained, name
        output, wants_lengths = _find(trained.model, trained.predictor.heads.outputs, name)
        self.is_sequence = output.lengths is not None and not wants_lengths
        values: Tensor = output.lengths if wants_lengths else output.values
        self._fetches = [values, output.lengths] if self.is_sequence else [values]
        trained.model.need_details_for(self._fetches)
        self.dtype = np.dtype(np.int32 if wants_lengths else np.float32)
        self.data = _with_only_needed_inputs(trained.model, self._fetches)
        """The run's data config, whose `inputs` are only the fields that this output depends on."""
        self.row_shape = tuple(size or 0 for size in values.shape[1:]) if values.shape.rank else ()
        """Of one example's row, as far as it is known. A sequence's is that of the longest so far."""
        self._has_rows = False

    def as_array(self, inputs: Sequence[Any]) -> np.ndarray:
        rows = dict(self.rows(inputs, "inputs"))
        result = np.zeros((len(inputs), *self.row_shape), self.dtype)
        for index, row in rows.items():
            result[index, ...][tuple(map(slice, row.shape))] = row
        return result

    def rows(self, inputs: Sequence[Any], origin: str) -> Generator[tuple[int, np.ndarray], None, None]:
        """Each input's index and its row, without padding, from the shortest input to the longest."""
        trained, examples = self._trained, collect_inputs(inputs, self.data, origin)
        with closing(trained.predictor.run_batches(trained.session, self._fetches, examples)) as batches:
            for indices, (values, *lengths) in batches:
                self._note_shape(values, len(indices), lengths)
                rows = list(values.astype(self.dtype, copy=False))
                if lengths:
                    rows = [row[:length] for row, length in zip(rows, lengths[0], strict=True)]
                yield from zip(indices.tolist(), rows, strict=True)

    def _note_shape(self, values: np.ndarray, count: int, lengths: list[np.ndarray]) -> None:
        if values.shape[:1] != (count,):
            raise UserError(f"component: {self._name} does not have a row for each example. Name another output.")
        shape, padded_axes = values.shape[1:], len(lengths)
        if self._has_rows and shape[padded_axes:] != self.row_shape[padded_axes:]:
            raise UserError(
                f"component: {self._name} is {format_shape(self.row_shape)} for one example and {format_shape(shape)} "
                "for another, and only a sequence with lengths can be padded. Name another output."
            )
        if lengths:
            longest = min(int(lengths[0].max()), shape[0])
            shape = (max(longest, self.row_shape[0] if self._has_rows else 0), *shape[1:])
        self.row_shape, self._has_rows = shape, True


def _find(model: Model, built: ModelOutputs, name: str) -> tuple[Features | Prediction, bool]:
    """The output that `name` means, and whether it asks for that output's lengths."""
    component, _, key = name.partition(".")
    if component not in model.config.model:
        raise UserError(f"component: there is no component {component}. {suggest(component, model.config.model)}")
    outputs = built.outputs.get(component, {})
    known = model.evaluation.outputs[component] | outputs
    if wants_lengths := key not in known and key.rpartition(".")[2] == LENGTH:
        key = key.rpartition(".")[0]
    key = key or next((key for key, output in known.items() if not isinstance(output, Loss)), next(iter(known)))
    if key == _PROBABILITIES and key not in known:
        found = (output.probabilities for output in outputs.values() if isinstance(output, Prediction))
        if (probabilities := next(found, None)) is not None and not wants_lengths:
            return Features(probabilities), False
    if key not in known:
        raise UserError(f"component: {component} has no output {key}. {suggest(key, known, f'{component}.')}")
    output, subject = known[key], f"component: {component}.{key}"
    if isinstance(output, Table):
        raise UserError(f"{subject} is a table. To write it as word vectors, use mode=export component={component}.")
    if isinstance(output, Loss):
        raise UserError(f"{subject} is a loss, which has no row for each example. mode=evaluate gives its mean.")
    if key not in outputs:
        raise UserError(f"{subject} is computed from an answer, which prediction is not given. Name another output.")
    if not isinstance(output, Features | Prediction) or output.values.dtype == tf.string:
        raise UserError(f"{subject} holds no numbers for each example. Name another output.")
    if wants_lengths and output.lengths is None:
        raise UserError(f"{subject} is not a sequence, so it has no {LENGTH}.")
    return output, wants_lengths


def _with_only_needed_inputs(model: Model, fetches: list[Tensor]) -> DataConfig:
    """The other inputs become answers, as those are the fields that a file for prediction may hold or lack."""
    ancestors, pending = set(), [tensor.op for tensor in fetches]
    while pending:
        if (op := pending.pop()) not in ancestors:
            ancestors.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    data, fed = model.config.data, {name: (given.values, given.lengths) for name, given in model.inputs.items()}
    needed = {name for name in data.inputs if any(part is not None and part.op in ancestors for part in fed[name])}
    needed.update(name for (name, _), detail in model.details.items() if detail.op in ancestors)
    pairs = [field.tokenizer.pair for name, field in token_fields(model.fields).items() if name in needed]
    needed.update(filter(None, [*pairs, *(data.fields[name].length for name in needed)]))
    unused = {name: replace(data.fields[name], answer=True) for name in data.inputs if needed and name not in needed}
    return replace(data, fields=data.fields | unused)


class _RowFile:
    """Keeps rows on disk as they are computed, because an .npy file begins with a shape that only the last settles."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._starts, self._sizes = file, array("q"), array("q")

    def __len__(self) -> int:
        return len(self._starts)

    def extend(self, count: int, rows: Iterator[tuple[int, np.ndarray]]) -> None:
        """Adds `count` rows, which come in any order, each with its index among them."""
        starts, sizes = [0] * count, [0] * count
        for index, row in rows:
            starts[index], sizes[index] = self._file.tell(), self._file.write(row.tobytes())
        self._starts.extend(starts)
        self._sizes.extend(sizes)

    def write_npy(self, target: IO[bytes], row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Writes them in order, each padded with zeros along its first axis."""
        header = {"descr": dtype.str, "fortran_order": False, "shape": (len(self), *row_shape)}
        npy.write_array_header_1_0(target, header)
        row_bytes = int(np.prod(row_shape)) * dtype.itemsize
        for start, size in zip(self._starts, self._sizes, strict=True):
            self._file.seek(start)
            target.write(self._file.read(size).ljust(row_bytes, b"\0"))


def write_component_output(config: Config, folder: RunFolder, name: str) -> None:
    """Writes the output `name` for each example of `config.input` to the .npy file `config.output`."""
    if not config.output or not config.output.endswith(".npy"):
        raise UserError("component=NAME writes an array, so `output` must name an .npy file. Add output=vectors.npy.")
    location = None if config.input == "-" else config.input_location
    with TrainedModel(config, folder) as trained:
        output = ComponentOutput(trained, name)
        inputs = read_inputs(output.data, folder, location)
        is_text = all(trained.model.fields[field].is_text for field in output.data.inputs)
        size = max(BATCHES_PER_CHUNK * config.decode.batch_size, _TEXTS_PER_CHUNK if is_text else 0)
        with (
            open_output(config.output) as target,
            TemporaryFile(dir=Location(config.output).path.parent) as file,
            progress("Predicting", None) as report,
        ):
            rows = _RowFile(file)
            while chunk := list(islice(inputs, size)):
                with closing(output.rows(chunk, describe_chunk(location, chunk, len(rows)))) as computed:
                    rows.extend(len(chunk), computed)
                report(len(rows), "examples")
            rows.write_npy(target, output.row_shape, output.dtype)
    shape = format_shape((len(rows), *output.row_shape))
    tell(f"Wrote {name} to {config.output} as {output.dtype} {shape}, from {describe_steps(trained.steps)}")
    if output.is_sequence:
        tell(f"Its sequences are padded with zeros. component={name}.{LENGTH} gives their lengths.")
