"""Fits wires to the tensors of a foreign graph, and its results to wires."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from expframe.contract.wires import Features
from expframe.core.errors import suggest
from expframe.core.tensorflow import Tensor, tf
from expframe.data.vocabulary import Vocabulary
from expframe.graft.importing import require
from expframe.graft.part import End, Part
from expframe.graft.tensors import Shape, shape_list, show


def inputs(part: Part, ports: Mapping[str, Features], markers: Sequence[str]) -> dict[str, Features]:
    if markers and not any(map(_is_text, ports.values())):
        raise ValueError("`markers` go around text, and no port is wired to any.")
    fitted = dict(ports)
    for port, wire in ports.items():
        if wire.vocabulary is not None:
            _check_word_list(port, wire.vocabulary, markers)
        if wire.vocabulary is not None and _is_text(wire):
            fitted[port] = text = _text(wire, wire.vocabulary, markers, _fixed_length(part.inputs[port]))
            # A port that is wired to the text's length must count the tokens that the graph gets.
            fitted |= {other: Features(text.lengths) for other, it in ports.items() if it.values is wire.lengths}
    return {
        port: replace(wire, values=_cast(_shaped(port, wire.values, part.inputs[port]), part.inputs[port]))
        for port, wire in fitted.items()
    }


def outputs(
    part: Part, results: Mapping[str, Tensor], fed: Iterable[Features], shapes: Mapping[str, list[int | None]]
) -> dict[str, Features]:
    for name in shapes.keys() - results.keys():
        raise ValueError(f"output_shapes.{name} is not in output_tensors. {suggest(name, results)}")
    sequence = next((it for it in fed if it.lengths is not None), None)
    return {
        name: _wire(_with_shape(name, values, part.outputs[name], shapes.get(name)), sequence)
        for name, values in results.items()
    }


def fixed_batch_size(part: Part) -> int | None:
    """An output shows it only if none of its other axes could be the batch."""
    shapes = [it.shape for it in part.inputs.values() if it.shape and it.shape[0]]
    shapes = shapes or [it.shape for it in part.outputs.values() if it.shape and None not in it.shape]
    return shapes[0][0] if shapes else None


def notes(part: Part, ports: Mapping[str, Features]) -> Iterator[str]:
    """What is done to the data that a user might not expect."""
    if size := fixed_batch_size(part):
        yield f"its batch size is fixed, so it runs on {size:,} at a time"
    for port, wire in ports.items():
        if _is_text(wire) and (length := _fixed_length(part.inputs[port])):
            yield f"each text for {port} is padded or cut to {length:,} tokens"


def _is_text(wire: Features) -> bool:
    return wire.vocabulary is not None and "pad" in wire.vocabulary.specials and wire.lengths is not None


def _fixed_length(end: End) -> int | None:
    return end.shape[1] if end.shape and len(end.shape) > 1 else None


def _check_word_list(port: str, vocabulary: Vocabulary, markers: Sequence[str]) -> None:
    key = f"data.fields.{vocabulary.name}.vocab"
    if vocabulary.listed is None:
        raise ValueError(
            f"inputs.{port} has ids from a vocabulary that was built here, which mean other words to the graph. "
            f"Name the model's own word list in {key}.path."
        )
    for role in ("pad", "unk", *markers):
        if role in vocabulary.specials and vocabulary.special(role) >= vocabulary.listed:
            raise ValueError(
                f"inputs.{port}: the word list has no {vocabulary.specials[role]}, so the graph has no row for it. "
                f"Name the list's own token in {key}.specials.{role}."
            )


def _text(wire: Features, vocabulary: Vocabulary, markers: Sequence[str], length: int | None) -> Features:
    ids, lengths, pad = wire.values, tf.convert_to_tensor(wire.lengths), vocabulary.special("pad")
    lengths = lengths + len(set(markers)) if length is None else tf.minimum(lengths + len(set(markers)), length)
    if "bos" in markers:
        ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=vocabulary.special("bos"))
    ids = tf.pad(ids, [[0, 0], [0, length or int("eos" in markers)]], constant_values=pad)[:, :length]
    if "eos" in markers:
        ids = tf.where(
            tf.equal(tf.range(tf.shape(ids)[1]) + 1, tf.expand_dims(lengths, 1)), vocabulary.special("eos"), ids
        )
    return Features(tf.ensure_shape(ids, [None, length]), lengths, vocabulary)


def _shaped(port: str, values: Tensor, end: End) -> Tensor:
    """Axes of size one are added or dropped: a number is [batch, 1] here, and a grey image may lack its channel."""
    if end.shape is None:
        return values
    ours, theirs = values.shape[1:], end.shape[1:]
    if end.shape and ours.is_compatible_with(theirs):
        return tf.ensure_shape(values, [None, *theirs])
    cores = [[size for size in shape if size != 1] for shape in (ours.as_list(), theirs)]
    if not end.shape or not tf.TensorShape(cores[0]).is_compatible_with(cores[1]):
        advice = "Reshape the data, or feed another tensor; mode=inspect lists them."
        raise ValueError(
            f"inputs.{port} is {show(shape_list(values.shape))}, and {end.theirs} takes {show(end.shape)}. "
            + (advice if end.shape else "Give a scalar its value in constants.")
        )
    if ones := [axis for axis, size in enumerate(ours, 1) if size == 1]:
        values = tf.squeeze(values, ones)
    for axis in (axis for axis, size in enumerate(theirs, 1) if size == 1):
        values = tf.expand_dims(values, axis)
    return tf.ensure_shape(values, [None, *theirs])


def _cast(values: Tensor, end: End) -> Tensor:
    cast = tf.cast(values, end.dtype)
    if cast.dtype.is_floating or cast.dtype == values.dtype:
        return cast
    exact = tf.reduce_all(tf.equal(tf.cast(cast, values.dtype), values))
    with tf.control_dependencies([require(exact, f"{end.theirs} is {end.dtype}, which cannot hold these values.")]):
        return tf.identity(cast)


def _with_shape(name: str, values: Tensor, end: End, given: Shape) -> Tensor:
    if given is not None:
        sizes = [None if size == -1 else size for size in given]
        has_batch = len(sizes) == values.shape.rank if values.shape.rank else sizes[:1] == [None]
        shape = [None, *sizes[has_batch:]]
        if any(size is not None and size < 1 for size in sizes) or not values.shape.is_compatible_with(shape):
            raise ValueError(
                f"output_shapes.{name} is {show(shape)}, and {end.theirs} is {show(shape_list(values.shape))}."
            )
        return tf.ensure_shape(values, shape)
    if (
        end.shape
        and values.shape.is_compatible_with([None, *end.shape[1:]])
        and not values.shape[1:].is_fully_defined()
    ):
        values = tf.ensure_shape(values, [None, *end.shape[1:]])
    if values.shape.rank is None or (values.dtype.is_floating and values.shape.rank > 1 and values.shape[-1] is None):
        raise ValueError(
            f"the graph does not know the width of {end.theirs}, which is {show(shape_list(values.shape))}. "
            f"Give it, as in output_shapes: {{{name}: [null, 128]}}."
        )
    return values


def _wire(values: Tensor, sequence: Features | None) -> Features:
    if values.dtype.is_floating:
        values = tf.cast(values if values.shape.rank > 1 else values[:, None], tf.float32)
    if sequence is None or values.shape.rank != 3 or values.shape[1] not in (None, sequence.values.shape[1]):
        return Features(values)
    # Only an output with a position for each of the input's can have its lengths.
    time = tf.shape(values)[1]
    return Features(values, tf.where(tf.equal(time, tf.shape(sequence.values)[1]), sequence.lengths, time))
