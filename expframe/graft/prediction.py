"""Edits a graph so that it runs as in prediction: it drops nothing out, and changes no variable."""

import math
import re
import zlib
from collections.abc import Iterable

from expframe.graft.graph import Graph, become, constant_value, control_inputs, data_inputs, node_name

_WRITES_A_REFERENCE = re.compile(r"Assign(Add|Sub)?|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|(Sparse)?Apply[A-Z].*")
_WRITES_A_RESOURCE = re.compile(r"Assign(Add|Sub)?VariableOp|Resource(Scatter|(Sparse)?Apply|StridedSliceAssign).*")
_ON_REFERENCES = ("RefSwitch", "RefEnter", "RefExit", "RefMerge", "RefIdentity", "RefNextIteration")
_SUMS = ("Add", "AddV2")
_QUOTIENTS = ("Div", "RealDiv")


def drop_writes(graph: Graph) -> None:
    """Moving averages are often updated on the way to the output. Afterwards no op needs a reference."""
    for node in graph.nodes.values():
        if _WRITES_A_REFERENCE.fullmatch(node.op) or node.op == "StridedSliceAssign":
            become(node, "Identity", [node.input[0], *control_inputs(node)], T=node.attr["T"])
        elif _WRITES_A_RESOURCE.fullmatch(node.op):
            # It still reads the handle, which keeps it in its loop or its branch.
            become(node, "VarIsInitializedOp", [node.input[0], *control_inputs(node)])
        elif node.op in _ON_REFERENCES:
            node.op = node.op.removeprefix("Ref")
    for function in graph.functions.values():
        for node in function.node_def:
            if _WRITES_A_RESOURCE.fullmatch(node.op):
                become(node, "NoOp", control_inputs(node))


def drop_dropout(graph: Graph) -> list[str]:
    """Replaces each form that TensorFlow has given dropout by its input, whatever the rate, and says where."""
    found = []
    for node in graph.nodes.values():
        if node.op == "Mul":
            scaled, mask = data_inputs(node)
        elif node.op in ("Select", "SelectV2"):
            mask, scaled, _ = data_inputs(node)
        else:
            continue
        kept, scaling = _share_kept(graph, mask), graph[scaled]
        if kept is not None and scaling.op in ("Mul", *_QUOTIENTS):
            factor = _number(graph, scaling.input[1])
            # Only a scale that makes up for what is dropped shows that the input is the value for prediction.
            if math.isclose(*((kept * factor, 1) if scaling.op == "Mul" else (kept, factor)), rel_tol=1e-3):
                become(node, "Identity", [scaling.input[0], *control_inputs(node)], T=node.attr["T"])
                found.append(node.name)
    return found


def _share_kept(graph: Graph, mask: str) -> float | None:
    """For `floor(keep + uniform)` and for `uniform >= rate`."""
    node = graph[graph.origin(mask)]
    node = graph[node.input[0]] if node.op == "Cast" else node
    if node.op == "GreaterEqual" and _is_uniform(graph, node.input[0]):
        return 1 - _number(graph, node.input[1])
    if node.op == "Floor" and (total := graph[node.input[0]]).op in _SUMS and _is_uniform(graph, total.input[1]):
        return _number(graph, total.input[0])
    return None


def _is_uniform(graph: Graph, tensor: str) -> bool:
    node = graph[graph.origin(tensor)]
    if node.op in (*_SUMS, "Mul"):
        return _number(graph, node.input[1]) == (node.op == "Mul") and _is_uniform(graph, node.input[0])
    return "RandomUniform" in node.op


def _number(graph: Graph, tensor: str) -> float:
    """The value of scalar arithmetic. What is unknown, such as a placeholder, stands for some number of its own."""
    node = graph[graph.origin(tensor)]
    if node.op == "Const" and not node.attr["value"].tensor.tensor_shape.dim:
        return float(constant_value(node))
    if node.op in ("Cast", "Inv", "Reciprocal", "Sub", *_QUOTIENTS):
        *first, last = (_number(graph, it) for it in data_inputs(node))
        if node.op in ("Cast", "Sub"):
            return first[0] - last if first else last
        return (first[0] if first else 1) / last if last else math.nan
    return 0.25 + zlib.crc32(node.name.encode()) / 2**33


def live_nodes(graph: Graph, needed: Iterable[str]) -> set[str]:
    """Those that are not in a branch which a constant switch shuts."""
    nodes = graph.among(needed)
    shut = {
        f"{node.name}:{int(not state)}"
        for node in nodes
        if node.op == "Switch" and (state := switch_state(graph, node.input[1])) is not None
    }
    live = set[str]()
    while True:
        count = len(live)
        for node in nodes:
            inputs = data_inputs(node) if node.op == "Merge" else node.input
            arrived = (node_name(it) in live and it not in shut for it in inputs)
            if node.name not in live and (any(arrived) if node.op == "Merge" else all(arrived)):
                live.add(node.name)
        if len(live) == count:
            return live


def switch_state(graph: Graph, tensor: str) -> bool | None:
    """The value of a condition, if it is constant."""
    node = graph[graph.origin(tensor)]
    if node.op == "Const":
        return bool(constant_value(node).all())
    if node.op in ("PlaceholderWithDefault", "Squeeze", "Reshape", "Cast", "LogicalNot"):
        state = switch_state(graph, node.input[0])
        return state if state is None else state != (node.op == "LogicalNot")
    return None
