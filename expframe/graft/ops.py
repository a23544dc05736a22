"""What this TensorFlow knows of each type of op, and which of them a graft must not run."""

from __future__ import annotations

import re
from functools import cache

from expframe.core.tensorflow import tf
from expframe.graft.graph import Node, Proto

_UNSAFE = re.compile(
    r".*(PyFunc|File|Rpc|Dataset).*|.*Reader(V2)?|Reader.*|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints"
    r"|LoadAndRemapMatrix|GenerateVocabRemapping|FixedUnigramCandidateSampler|Skipgram|ImmutableConst|Abort|PrintV2"
    r"|Debug(?!Gradient).*|Write.*Summary|.*Summary.*Writer|ImportEvent|_?(Host)?(Send|Recv)|Remote.*|Collective.*"
)
_RANDOM = re.compile(r"Random.*|.*TruncatedNormal|Multinomial|.*CandidateSampler|SampleDistortedBoundingBox.*")
_HOLDS_STATE = re.compile(r".*(Queue|Iterator|Table|Barrier|Stage).*")


@cache
def definition(op: str) -> Proto | None:
    """None for an op that this TensorFlow lacks."""
    try:
        return tf.Graph().op_def_for_type(op)
    except (tf.errors.NotFoundError, RuntimeError):
        return None


def is_unsafe(op: str) -> bool:
    """Whether it reaches outside the graph: to files, to Python, to the process or to the network."""
    return bool(_UNSAFE.fullmatch(op))


def is_random(op: str) -> bool:
    return bool(_RANDOM.fullmatch(op)) and not holds_state(op)


def holds_state(op: str) -> bool:
    """Whether it belongs to a queue, an iterator or a lookup table, which only its author's program filled."""
    return bool(_HOLDS_STATE.fullmatch(op))


def outputs(node: Node) -> list[tuple[str, tf.DType]]:
    """The argument that each output of a node belongs to, and its type. Nothing, if the op is unknown."""
    if (known := definition(node.op)) is None:
        return []
    values = {it.name: it.default_value for it in known.attr} | dict(node.attr)
    found = []
    for argument in known.output_arg:
        if argument.type_list_attr:
            types = list(values[argument.type_list_attr].list.type)
        else:
            count = values[argument.number_attr].i if argument.number_attr else 1
            types = [argument.type or values[argument.type_attr].type] * count
        found += [(argument.name, tf.as_dtype(it).base_dtype) for it in types]
    return found
