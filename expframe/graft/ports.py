"""Adapts `Features` to the shapes and dtypes that a subgraph takes, and its results back to `Features`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from expframe.contract import Features
from expframe.core import Tensor, suggest, tf, with_assertion
from expframe.data.vocabulary import Vocabulary
from expframe.graft.graph import Shape, show_shape
from expframe.graft.subgraph import Endpoint, Subgraph


def adapt_inputs(subgraph: Subgraph, ports: Mapping[str, Features], markers: Sequence[str]) -> dict[str, Features]:
    """Gives text the markers and the length that the graph expects, and every input its shape and dtype."""
    if markers and not any(map(_is_text, ports.values())):
        raise ValueError("`markers` go around text, and no port is wired to any.")
    adapted, ends = dict(ports), subgraph.inputs
    for port, x in ports.items():
        if x.vocabulary is not None:
            _check_word_list(port, x.vocabulary, markers)
        if x.vocabulary is not None and _is_text(x):
            adapted[port] = text = _mark_and_pad(x, x.vocabulary, markers, _fixed_length(ends[port]))
            # A port that is wired to the text's length must count the tokens that the graph gets.
            adapted |= {other: Features(text.lengths) for other in ports if ports[other].values is x.lengths}
    shaped = {port: _reshape(port, x.values, ends[port]) for port, x in adapted.items()}
    return {port: replace(x, values=_cast(shaped[port], ends[port])) for port, x in adapted.items()}


def adapt_outputs(
    subgraph: Subgraph, results: Mapping[str, Tensor], fed: Iterable[Features], shapes: Mapping[str, list[int | None]]
) -> dict[str, Features]:
    """Gives results a known width, and the lengths of the first sequence that was `fed` where those apply."""
    for name in shapes.keys() - results.keys():
        raise ValueError(f"output_shapes.{name} is not in output_tensors. {suggest(name, results)}")
    sequence = next((x for x in fed if x.lengths is not None), None)
    return {
        name: _as_features(_with_known_width(name, values, subgraph.outputs[name], shapes.get(name)), sequence)
        for name, values in results.items()
    }


def describe_adaptations(subgraph: Subgraph, ports: Mapping[str, Features]) -> Iterator[str]:
    """What is done to the data that a user might not expect."""
    if size := subgraph.fixed_batch_size:
        yield f"its batch size is fixed, so it runs on {size:,} at a time"
    for port, x in ports.items():
        if _is_text(x) and (length := _fixed_length(subgraph.inputs[port])):
            yield f"each text for {port} is padded or cut to {length:,} tokens"


def _is_text(x: Features) -> bool:
    return x.vocabulary is not None and "pad" in x.vocabulary.specials and x.lengths is not None


def _fixed_length(end: Endpoint) -> int | None:
    return end.shape[1] if end.shape and len(end.shape) > 1 else None


def _check_word_list(port: str, vocabulary: Vocabulary, markers: Sequence[str]) -> None:
    """Ids mean the same to the graph only if they come from its own word list."""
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


def _mark_and_pad(x: Features, vocabulary: Vocabulary, markers: Sequence[str], length: int | None) -> Features:
    ids, lengths, pad = x.values, tf.convert_to_tensor(x.lengths), vocabulary.special("pad")
    lengths = lengths + len(set(markers)) if length is None else tf.minimum(lengths + len(set(markers)), length)
    if "bos" in markers:
        ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=vocabulary.special("bos"))
    ids = tf.pad(ids, [[0, 0], [0, length or int("eos" in markers)]], constant_values=pad)[:, :length]
    if "eos" in markers:
        is_last = tf.equal(tf.range(tf.shape(ids)[1]) + 1, tf.expand_dims(lengths, 1))
        ids = tf.where(is_last, vocabulary.special("eos"), ids)
    return Features(tf.ensure_shape(ids, [None, length]), lengths, vocabulary)


def _reshape(port: str, values: Tensor, end: Endpoint) -> Tensor:
    """Axes of size one are added or dropped: a number is [batch, 1] here, and a grey image may lack its channel."""
    if end.shape is None:
        return values
    ours, theirs = values.shape[1:], end.shape[1:]
    if end.shape and ours.is_compatible_with(theirs):
        return tf.ensure_shape(values, [None, *theirs])
    squeezed = [[size for size in shape if size != 1] for shape in (ours.as_list(), theirs)]
    if not end.shape or not tf.TensorShape(squeezed[0]).is_compatible_with(squeezed[1]):
        advice = "Reshape the data, or feed another tensor; mode=inspect lists them."
        raise ValueError(
            f"inputs.{port} is {show_shape(values.shape)}, and {end.theirs} takes {show_shape(end.shape)}. "
            + (advice if end.shape else "Give a scalar its value in constants.")
        )
    if ones := [axis for axis, size in enumerate(ours, 1) if size == 1]:
        values = tf.squeeze(values, ones)
    for axis in (axis for axis, size in enumerate(theirs, 1) if size == 1):
        values = tf.expand_dims(values, axis)
    return tf.ensure_shape(values, [None, *theirs])


def _cast(values: Tensor, end: Endpoint) -> Tensor:
    cast = tf.cast(values, end.dtype)
    if cast.dtype.is_floating or cast.dtype == values.dtype:
        return cast
    exact = tf.equal(tf.cast(cast, values.dtype), values)
    return with_assertion(cast, exact, f"{end.theirs} is {end.dtype}, which cannot hold these values.")


def _with_known_width(name: str, values: Tensor, end: Endpoint, given: Shape) -> Tensor:
    """Takes the shape that the user has given, with or without its batch axis, or else the recorded one."""
    if given is not None:
        sizes = [None if size == -1 else size for size in given]
        has_batch = len(sizes) == values.shape.rank if values.shape.rank else sizes[:1] == [None]
        shape = [None, *(sizes[1:] if has_batch else sizes)]
        if any(size is not None and size < 1 for size in sizes) or not values.shape.is_compatible_with(shape):
            actual = show_shape(values.shape)
            raise ValueError(f"output_shapes.{name} is {show_shape(shape)}, and {end.theirs} is {actual}.")
        return tf.ensure_shape(values, shape)
    recorded = [None, *end.shape[1:]] if end.shape else None
    if recorded and values.shape.is_compatible_with(recorded) and not values.shape[1:].is_fully_defined():
        values = tf.ensure_shape(values, recorded)
    if values.shape.rank is None or (values.dtype.is_floating and values.shape.rank > 1 and values.shape[-1] is None):
        raise ValueError(
            f"the graph does not know the width of {end.theirs}, which is {show_shape(values.shape)}. "
            f"Give it, as in output_shapes: {{{name}: [null, 128]}}."
        )
    return values


def _as_features(values: Tensor, sequence: Features | None) -> Features:
    if values.dtype.is_floating:
        values = tf.cast(values if values.shape.rank > 1 else values[:, None], tf.float32)
    if sequence is None or values.shape.rank != 3 or values.shape[1] not in (None, sequence.values.shape[1]):
        return Features(values)
    # Only an output with a position for each of the input's can have its lengths.
    time = tf.shape(values)[1]
    return Features(values, tf.where(tf.equal(time, tf.shape(sequence.values)[1]), sequence.lengths, time))
