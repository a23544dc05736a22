"""Refuses a part of a foreign graph that could not run, or would not do the same twice."""

from collections.abc import Collection, Iterator, Sequence

from expframe.core.console import warn
from expframe.core.errors import listing
from expframe.graft import ops
from expframe.graft.ends import entries_after
from expframe.graft.graph import PLACEHOLDERS, VARIABLES, Graph, Node
from expframe.graft.prediction import switch_state
from expframe.graft.tensors import dtype_of, types_of


def check_ops(graph: Graph, needed: set[str], outputs: Sequence[str], allowed: Collection[str]) -> None:
    present = set()
    # From the outputs back, so that a message is about the op nearest to them: the one to feed past.
    for node in reversed(graph.among(needed)):
        for op in _op_types(graph, node):
            present.add(op)
            if not ops.definition(op) and op not in graph.functions:
                problem = f"{node.name} is a {op} op, which this TensorFlow does not have."
            elif ops.holds_state(op):
                problem = f"{node.name} is a {op} op, which only its author's program could fill."
            elif ops.is_unsafe(op) and op not in allowed:
                problem = (
                    f"{node.name} is a {op} op, which can read or write files or run other code. "
                    f"If you trust the model, set allow_ops: [{op}]."
                )
            else:
                continue
            raise ValueError(f"{problem} {_way_around(graph, node, outputs)}")
    if idle := set(allowed) - present:
        raise ValueError(f"allow_ops has {listing(sorted(idle))}, and the outputs need no such op. Remove it.")


def check_fed(graph: Graph, needed: set[str], fed: Collection[str], outputs: Sequence[str]) -> None:
    """`fed` names the placeholders that will be given a value."""
    unfed = [it for it in graph.among(needed) if it.name not in fed and (it.op in PLACEHOLDERS or is_on(graph, it))]
    types = types_of(graph, (f"{node.name}:0" for node in unfed))
    lines = []
    for node, (tensor, kind) in zip(unfed, types.items(), strict=True):
        if kind.dtype == "bool" and not kind.shape:
            advice = f'If it tells training from prediction, set constants: {{"{tensor}": false}}.'
        elif kind.is_numeric:
            advice = "Wire a port to it in input_tensors, or give it a value in constants."
        else:
            advice = f"Only numbers can be fed. {_way_around(graph, node, outputs)}"
        lines.append(f"\n  {tensor}  {kind}  {advice}")
    if lines:
        raise ValueError(f"the outputs need values that nothing gives:{''.join(lines)}")


def is_on(graph: Graph, node: Node) -> bool:
    """Whether it is a switch that has a value of its own, and that value may well be the one for training."""
    if node.op == "PlaceholderWithDefault":
        return dtype_of(graph, f"{node.name}:0") == "bool" and switch_state(graph, f"{node.name}:0") is not False
    return (
        node.op in VARIABLES
        and node.op != "VarHandleOp"
        and dtype_of(graph, f"{node.name}:0") == "bool"
        and (not node.attr["shape"].shape.dim)
    )


def check_repeatable(graph: Graph, node: Node, allowed: Collection[str]) -> None:
    if node.op in ("If", "StatelessIf") and (state := switch_state(graph, node.input[0])) is not None:
        taken = type(node)(name=node.name, op=node.attr["then_branch" if state else "else_branch"].func.name)
    else:
        taken = node
    for op in _op_types(graph, taken):
        if ops.is_random(op) and op not in allowed:
            fixed = f'Give it a value at which it does nothing, as in constants: {{"{node.name}:0": 0.0}}. '
            raise ValueError(
                f"{node.name} draws random numbers ({op}), so no two predictions would agree. "
                f"{fixed if op == node.op else ''}To keep it, and give up exact resumption, set allow_ops: [{op}]."
            )
    if node.op.startswith("FusedBatchNorm") and ("is_training" not in node.attr or node.attr["is_training"].b):
        warn(f"{node.name} normalises by the statistics of each batch, so an example's result depends on the others.")


def _op_types(graph: Graph, node: Node) -> Iterator[str]:
    yield node.op
    yield from (inner.op for function in graph.called_by([node]) for inner in function.node_def)


def _way_around(graph: Graph, node: Node, outputs: Sequence[str]) -> str:
    if entries := entries_after(graph, node.name, outputs):
        return f"Feed a later tensor in input_tensors: {listing(entries)}."
    before = [it for it in node.input if not it.startswith("^") and graph[it].op != "Const"]
    return "Choose outputs that do not need it" + (f", such as {listing(before)}." if before else ".")
