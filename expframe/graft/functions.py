"""The functions of a TensorFlow 2 graph.

An imported call hides its tensors, and its gradient can be zero without a word, so calls are replaced by their bodies.
"""

import itertools

from expframe.graft import ops
from expframe.graft.graph import Graph, Node, Proto, become, data_inputs, every_node, references

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_IMPORTS = itertools.count()


def inline_calls(graph: Graph) -> None:
    while calls := [node for node in graph.nodes.values() if node.op in _CALLS]:
        graph.redirect({old: new for call in calls for old, new in _inline(graph, call).items()})


def _inline(graph: Graph, call: Node) -> dict[str, str]:
    """Adds a function's body under the name of its call, and returns the tensor that stands for each result."""
    function = graph.functions[call.attr["f"].func.name]
    arguments = dict(zip((it.name for it in function.signature.input_arg), data_inputs(call), strict=True))
    graph.calls.setdefault(function.signature.name, data_inputs(call))
    body = {node.name: graph.add(f"{call.name}/{node.name}", node.op, **node.attr) for node in function.node_def}

    def tensor(spelling: str) -> str:
        if spelling in arguments:
            return arguments[spelling]
        name, argument, index = spelling.split(":")
        names = [it for it, _ in ops.outputs(body[name])]
        return f"{body[name].name}:{int(index) + (names.index(argument) if argument in names else 0)}"

    # Control edges order the reads and writes of variables, and nothing is written here. Left in, they would make
    # each result need every other. Only TensorFlow 1's control flow cannot do without them.
    ordered = any(node.op == "Switch" for node in function.node_def)
    for node in function.node_def:
        awaited = [body[it[1:]] for it in node.input if it.startswith("^") and it[1:] in body]
        body[node.name].input.extend(map(tensor, data_inputs(node)))
        body[node.name].input.extend(f"^{it.name}" for it in awaited if ordered or it.op in ("Assert", "NoOp"))
    become(call, "NoOp")
    results = (function.ret[it.name] for it in function.signature.output_arg)
    return {f"{call.name}:{index}": tensor(result) for index, result in enumerate(results)}


def rename_functions(graph_def: Proto) -> None:
    """For each import, because a gradient rewrites a function, and registers it by name for the whole process."""
    suffix = f"graft{next(_IMPORTS)}"
    names = {it.signature.name: f"{it.signature.name}_{suffix}" for it in graph_def.library.function}
    for node in every_node(graph_def):
        node.op = names.get(node.op, node.op)
        for reference in references(node):
            reference.name = names.get(reference.name, reference.name)
    for function in graph_def.library.function:
        function.signature.name = names[function.signature.name]
