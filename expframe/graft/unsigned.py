"""Says how to add a signature to a TensorFlow 2 SavedModel that has none, and so no inputs or outputs to graft.

Such a model still records each function that was traced, with its arguments, so the code is written for that model.
"""

from collections.abc import Iterator

from expframe.core import tf
from expframe.graft.graph import Proto
from expframe.graft.model_files import ForeignModel


def lacks_signature(model: ForeignModel) -> bool:
    """A SavedModel of TensorFlow 1 needs none, because its tensors can be named."""
    return bool(model.meta.object_graph_def.nodes) and not model.signature_names


def explain_missing_signature(model: ForeignModel) -> str:
    folder = model.graph_file.parent
    problem = f"{folder} has no signature, so it has no inputs or outputs to graft"
    if not (calls := list(_traced_calls(model.meta.object_graph_def))):
        return (
            f"{problem}, and no function to make one from. Save it again from its own code, with "
            "tf.saved_model.save(model, FOLDER, signatures=...), or load its weights with init.checkpoint."
        )
    # Of the traces of a function with a switch such as `training`, the one for prediction has it off.
    function, arguments = min(calls, key=lambda call: (call[0] != "__call__", call[1].count("True")))
    signed = f"{folder.resolve() if folder.name in ('', '..') else folder}-signed"
    return (
        f"{problem}. If you trust the model, add one in Python, and graft {signed}:\n"
        "    import tensorflow as tf\n"
        f"    model = tf.saved_model.load({str(folder)!r})\n"
        f"    signature = model.{function}.get_concrete_function({arguments})\n"
        f"    tf.saved_model.save(model, {signed!r}, signatures=signature)"
    )


def _traced_calls(objects: Proto) -> Iterator[tuple[str, str]]:
    """The name of each of the model's functions, with the arguments of each of its traces as Python code."""
    for child in objects.nodes[0].children:
        for trace in objects.nodes[child.node_id].function.concrete_functions:
            positional, named = objects.concrete_functions[trace].canonicalized_input_signature.tuple_value.values
            arguments = list(map(_as_code, positional.tuple_value.values))
            arguments += [f"**{_as_code(named)}"] if named.dict_value.fields else []
            if child.local_name.isidentifier() and any("TensorSpec" in argument for argument in arguments):
                yield child.local_name, ", ".join(arguments)


def _as_code(value: Proto, name: str = "") -> str:
    """A StructuredValue as a Python expression. Whatever is of a rarer kind is left for the user, as `...`."""
    kind = value.WhichOneof("kind") or "none_value"
    content = getattr(value, kind)
    if kind == "tensor_spec_value":
        shape = tf.TensorShape(content.shape)
        sizes = None if shape.rank is None else shape.as_list()
        named = f", name={name!r}" if name.isidentifier() else ""
        return f"tf.TensorSpec({sizes}, tf.{tf.as_dtype(content.dtype).name}{named})"
    if kind == "dict_value":
        # Without names, the signature would call a dict's tensors inputs, inputs_1 and so on.
        entries = (f"{key!r}: {_as_code(content.fields[key], key)}" for key in sorted(content.fields))
        return f"{{{', '.join(entries)}}}"
    if kind in ("list_value", "tuple_value"):
        items = ", ".join(map(_as_code, content.values))
        return f"[{items}]" if kind == "list_value" else f"({items}{',' if len(content.values) == 1 else ''})"
    if kind in ("bool_value", "int64_value", "float64_value", "string_value"):
        return repr(content)
    return "None" if kind == "none_value" else "..."
