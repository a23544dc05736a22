"""Edits that make a training graph fit for prediction: no calls, no writes, no dropout, and fixed switches."""

import math
import re
import zlib
from collections.abc import Iterable

import numpy as np

from expframe.core import tf, v1
from expframe.graft import graph as graphs
from expframe.graft.graph import Graph, Node, TensorType, control_inputs, data_inputs, node_name, rewrite_node

_REFERENCE_WRITES = re.compile(r"Assign(Add|Sub)?|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|(Sparse)?Apply[A-Z].*")
_RESOURCE_WRITES = re.compile(r"Assign(Add|Sub)?VariableOp|Resource(Scatter|(Sparse)?Apply|StridedSliceAssign).*")
_REFERENCE_FLOW = ("RefSwitch", "RefEnter", "RefExit", "RefMerge", "RefIdentity", "RefNextIteration")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_SUMS = ("Add", "AddV2")
_QUOTIENTS = ("Div", "RealDiv")


def inline_calls(graph: Graph) -> None:
    """Replaces calls by their bodies, because a call hides its tensors and its imported gradient can be silently 0."""
    while calls := [node for node in graph.nodes.values() if node.op in _CALLS]:
        graph.redirect({old: new for call in calls for old, new in _inline(graph, call).items()})


def _inline(graph: Graph, call: Node) -> dict[str, str]:
    """Adds a function's body under the name of its call, and returns the tensor that stands for each result."""
    function = graph.functions[call.attr["f"].func.name]
    arguments = dict(zip((argument.name for argument in function.signature.input_arg), data_inputs(call), strict=True))
    graph.inlined_calls.setdefault(function.signature.name, data_inputs(call))
    body = {node.name: graph.add(f"{call.name}/{node.name}", node.op, **node.attr) for node in function.node_def}

    def tensor(spelling: str) -> str:
        if spelling in arguments:
            return arguments[spelling]
        name, output, index = spelling.split(":")
        outputs = [argument for argument, _ in graphs.node_outputs(body[name])]
        return f"{body[name].name}:{int(index) + (outputs.index(output) if output in outputs else 0)}"

    # Control edges order the reads and writes of variables, and a graft writes none. Left in, they would make each
    # result depend on every other. Only TensorFlow 1's control flow cannot do without them.
    keep_all = any(node.op == "Switch" for node in function.node_def)
    for node in function.node_def:
        controls = [body[name[1:]] for name in control_inputs(node) if name[1:] in body]
        body[node.name].input.extend(map(tensor, data_inputs(node)))
        body[node.name].input.extend(f"^{dep.name}" for dep in controls if keep_all or dep.op in ("Assert", "NoOp"))
    rewrite_node(call, "NoOp")
    results = (function.ret[output.name] for output in function.signature.output_arg)
    return {f"{call.name}:{index}": tensor(result) for index, result in enumerate(results)}


def remove_writes(graph: Graph) -> None:
    """Moving averages are often updated on the way to the output. Afterwards no op needs a reference variable."""
    for node in graph.nodes.values():
        if _REFERENCE_WRITES.fullmatch(node.op) or node.op == "StridedSliceAssign":
            rewrite_node(node, "Identity", [node.input[0], *control_inputs(node)], T=node.attr["T"])
        elif _RESOURCE_WRITES.fullmatch(node.op):
            # The node still reads the handle, which keeps it in its loop or its branch.
            rewrite_node(node, "VarIsInitializedOp", [node.input[0], *control_inputs(node)])
        elif node.op in _REFERENCE_FLOW:
            node.op = node.op.removeprefix("Ref")
    for function in graph.functions.values():
        for node in function.node_def:
            if _RESOURCE_WRITES.fullmatch(node.op):
                rewrite_node(node, "NoOp", control_inputs(node))


def remove_dropout(graph: Graph) -> list[str]:
    """Replaces dropout by its input, as any version of TensorFlow builds it and at any rate. Returns those nodes."""
    found = []
    for node in graph.nodes.values():
        if node.op == "Mul":
            scaled, mask = data_inputs(node)
        elif node.op in ("Select", "SelectV2"):
            mask, scaled, _ = data_inputs(node)
        else:
            continue
        keep, scaling = _keep_probability(graph, mask), graph[scaled]
        if keep is not None and scaling.op in ("Mul", *_QUOTIENTS):
            factor = _evaluate_scalar(graph, scaling.input[1])
            # Only a scale that makes up for what is dropped shows that the input is the value for prediction.
            if math.isclose(*((keep * factor, 1) if scaling.op == "Mul" else (keep, factor)), rel_tol=1e-3):
                rewrite_node(node, "Identity", [scaling.input[0], *control_inputs(node)], T=node.attr["T"])
                found.append(node.name)
    return found


def _keep_probability(graph: Graph, mask: str) -> float | None:
    """None unless the mask is `floor(keep + uniform)` or `uniform >= rate`."""
    node = graph[graph.origin(mask)]
    node = graph[node.input[0]] if node.op == "Cast" else node
    if node.op == "GreaterEqual" and _is_unit_uniform(graph, node.input[0]):
        return 1 - _evaluate_scalar(graph, node.input[1])
    if node.op == "Floor" and (total := graph[node.input[0]]).op in _SUMS and _is_unit_uniform(graph, total.input[1]):
        return _evaluate_scalar(graph, total.input[0])
    return None


def _is_unit_uniform(graph: Graph, tensor: str) -> bool:
    node = graph[graph.origin(tensor)]
    if node.op in (*_SUMS, "Mul"):
        neutral = 1 if node.op == "Mul" else 0
        return _evaluate_scalar(graph, node.input[1]) == neutral and _is_unit_uniform(graph, node.input[0])
    return "RandomUniform" in node.op


def _evaluate_scalar(graph: Graph, tensor: str) -> float:
    """An unknown, such as a fed rate, gets a value hashed from its name, so that formulas over it can be compared."""
    node = graph[graph.origin(tensor)]
    if node.op == "Const" and not node.attr["value"].tensor.tensor_shape.dim:
        return float(graphs.constant_value(node))
    if node.op in ("Cast", "Inv", "Reciprocal", "Sub", *_QUOTIENTS):
        *first, last = (_evaluate_scalar(graph, operand) for operand in data_inputs(node))
        if node.op in ("Cast", "Sub"):
            return first[0] - last if first else last
        return (first[0] if first else 1) / last if last else math.nan
    return 0.25 + zlib.crc32(node.name.encode()) / 2**33


def set_constant(graph: Graph, tensor: str, value: np.ndarray, tensor_type: TensorType, in_loop: bool) -> None:
    """Gives a tensor a fixed value. The value of a random op is repeated to the shape that the op was asked for."""
    node, shape = graph[tensor], tensor_type.shape
    is_random = graphs.is_random(node.op) and "Shuffle" not in node.op
    shape = shape if shape and None not in shape and not is_random else None
    dtype = graphs.type_attribute(tensor_type.dtype or "float32")
    attributes = {"dtype": dtype, "value": v1.AttrValue(tensor=tf.make_tensor_proto(value.tolist(), dtype.type, shape))}
    # A constant has no data inputs, so only control edges can keep it in its loop or branch.
    controls = [f"^{node_name(name)}" for name in data_inputs(node)] + control_inputs(node)
    if is_random:
        constant = graph.add(f"{node.name}/value", "Const", controls, **attributes)
        index_type = graphs.type_attribute(node.attr["T"].type)
        rewrite_node(node, "Fill", [node.input[0], f"{constant.name}:0"], T=dtype, index_type=index_type)
    elif node.op == "Const" or (in_loop and len(graphs.node_outputs(node)) == 1):
        rewrite_node(node, "Const", controls, **attributes)
    else:
        constant = graph.add(f"{node.name}/value", "Const", controls if in_loop else (), **attributes)
        replace_tensor(graph, tensor, constant)


def replace_tensor(graph: Graph, tensor: str, node: Node) -> None:
    graph.redirect({tensor: f"{node.name}:0", f"^{graph[tensor].name}": f"^{node.name}"})


def constant_condition(graph: Graph, tensor: str) -> bool | None:
    """The value of a condition, or None if it is not constant."""
    node = graph[graph.origin(tensor)]
    if node.op == "Const":
        return bool(graphs.constant_value(node).all())
    if node.op in ("PlaceholderWithDefault", "Squeeze", "Reshape", "Cast", "LogicalNot"):
        value = constant_condition(graph, node.input[0])
        return value if value is None else value != (node.op == "LogicalNot")
    return None


def may_default_to_training(graph: Graph, node: Node) -> bool:
    """Whether a node is a boolean switch with a value of its own that is not known to be false."""
    tensor = f"{node.name}:0"
    if node.op == "PlaceholderWithDefault":
        return graph.dtype(tensor) == "bool" and constant_condition(graph, tensor) is not False
    return node.op in ("Variable", "VariableV2") and graph.dtype(tensor) == "bool" and not node.attr["shape"].shape.dim


def live_nodes(graph: Graph, names: Iterable[str]) -> set[str]:
    """These nodes, except those in a branch that a constant condition never takes."""
    nodes = graph.select(names)
    dead_branches = {
        f"{node.name}:{int(not value)}"
        for node in nodes
        if node.op == "Switch" and (value := constant_condition(graph, node.input[1])) is not None
    }
    live = set[str]()
    while True:
        count = len(live)
        for node in nodes:
            inputs = data_inputs(node) if node.op == "Merge" else node.input
            arrived = (node_name(name) in live and name not in dead_branches for name in inputs)
            if node.name not in live and (any(arrived) if node.op == "Merge" else all(arrived)):
                live.add(node.name)
        if len(live) == count:
            return live
