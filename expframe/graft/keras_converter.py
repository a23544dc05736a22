"""The program that `keras_files` runs: it loads a model in Keras's safe mode, and writes it as TensorFlow 1 would."""

import inspect
import json
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import h5py
import keras

from expframe.core import Tensor, UserError, tf, v1
from expframe.graft.graph import Graph, Proto, add_table, add_variable, rewrite_node, type_attribute
from expframe.graft.keras_configs import OLD_HARD_SIGMOID, keep_axes, objects_in, upgrade
from expframe.graft.keras_files import CONFIG, FACTS, PREFIX, REFUSAL

# Before 3.11.3, Keras ignored safe_mode for .h5 files.
_OLDEST_SAFE_KERAS = (3, 11, 3)
# Until then, recurrent layers and TimeDistributed handed their mask to the next layer.
_FIRST_KERAS_TO_DROP_MASKS = (3, 16)
# Keras's safe mode refuses these too, but does not name the layer, and lets TFSMLayer pass in some releases.
_LAYERS_WITH_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper")
_UPGRADE = "Run: pip install --upgrade keras"
_NAMED_OBJECTS = {
    OLD_HARD_SIGMOID: lambda x: keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0),
    # In an .h5 file, Keras would take this setting of Attention for its function of that name.
    "dot": "dot",
}


def main(source: str, destination: str, location: str, by_hand: str) -> None:
    """`source` is a copy that may be changed, or a folder. The last two arguments name the model in messages."""
    folder = Path(destination)
    try:
        _convert(Path(source), folder, by_hand)
    except UserError as error:
        (folder / REFUSAL).write_text(f"{location} {error}", "utf-8", errors="replace")


def _convert(source: Path, folder: Path, by_hand: str) -> None:
    if _release(keras.__version__) < _OLDEST_SAFE_KERAS:
        raise UserError(f"cannot be loaded safely by Keras {keras.__version__}. {_UPGRADE}")
    try:
        config, version = _read_config(source)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"is damaged, or is not a Keras model: {_cause(error)}. Download or save it again.") from error
    is_old = _release(version) < (3,)
    advice = _export_advice(by_hand, is_old)
    for layer in objects_in(config):
        if layer["class_name"] in _LAYERS_WITH_CODE:
            name, kind = layer["config"].get("name"), layer["class_name"]
            raise UserError(f"has the {kind} layer {name}, and loading that would run code from the file. {advice}")
    keras.utils.set_random_seed(0)  # Dropout's seeds are variables, and would give each conversion another checksum.
    masks = _passing_masks_on() if _release(version) < _FIRST_KERAS_TO_DROP_MASKS else nullcontext()
    try:
        with keras.saving.custom_object_scope(_NAMED_OBJECTS), masks:
            model = _load(source, config, is_old)
            if not getattr(model, "inputs", None):
                raise UserError("has no input shape. Begin the model with a keras.Input, and save it again.")
            trace = _Trace(model, is_old)
    except UserError:
        raise
    except Exception as error:  # Keras raises every kind, from a layer's constructor as from a damaged file.
        if _release(version) > _release(keras.__version__):
            advice = f"It was saved by Keras {version}, which is newer. {_UPGRADE}"
        raise UserError(f"cannot be loaded by Keras {keras.__version__}: {_cause(error)}. {advice}") from error
    trace.write(folder, f"Keras {version}")


def _load(source: Path, config: dict[str, Any], is_old: bool) -> Any:
    if is_old:
        upgrade(config)
    if is_old or source.suffix == ".h5":
        keep_axes(config)
    if source.suffix == ".h5":
        with h5py.File(source, "r+") as file:
            file.attrs["model_config"] = json.dumps(config)
    elif is_old:
        model = keras.saving.deserialize_keras_object(config, safe_mode=True)
        model.load_weights(source)
        return model
    return keras.saving.load_model(source, compile=False, safe_mode=True)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _read_config(source: Path) -> tuple[Any, str]:
    """The model's config, and the version of Keras that saved it."""
    if source.suffix != ".h5":
        folder: Any = source if source.is_dir() else zipfile.Path(source)
        version = json.loads((folder / "metadata.json").read_bytes())["keras_version"]
        return json.loads((folder / CONFIG).read_bytes()), version
    with h5py.File(source) as file:
        facts = {name: tf.compat.as_str_any(value) for name, value in file.attrs.items()}
    if "model_config" not in facts:
        raise UserError(
            "holds no model: at most weights, as `save_weights` writes them. Build the model in Keras, call "
            'model.load_weights(FILE) and model.save("model.keras"), and graft that file.'
        )
    if facts.get("backend") == "theano" and "Conv" in facts["model_config"]:
        raise UserError(
            "was trained on Theano, whose convolution kernels are flipped. Load it in Keras 2.2 on TensorFlow, "
            "which converts them, and save it again."
        )
    return json.loads(facts["model_config"]), facts["keras_version"]


@contextmanager
def _passing_masks_on() -> Iterator[None]:
    """So that a model skips padding as it did in the Keras that trained it."""
    with ExitStack() as stack:
        always = property(lambda layer: True, lambda layer, value: None)
        for kind in (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed):
            stack.enter_context(patch.object(kind, "supports_masking", always))
        yield


def _cause(error: BaseException) -> str:
    """The first sentence of the innermost error. The outer ones quote the whole config."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")[:300] or type(error).__name__


def _export_advice(path: str, is_old: bool) -> str:
    exported = f"{Path(path).stem}-exported"
    return (
        f"If you trust the model, export it in Python, and graft {exported}:\n"
        f"    import {'tf_keras as keras  # pip install tf-keras' if is_old else 'keras'}\n"
        "    own = {}  # Any classes and functions of its own, by name\n"
        f"    model = keras.models.load_model({path!r}, custom_objects=own, compile=False, safe_mode=False)\n"
        f"    model.export({exported!r})"
    )


class _Trace:
    """One call of a model in inference mode, as a graph, and the tensors that each layer gave in it."""

    def __init__(self, model: Any, is_old: bool) -> None:
        self._model, self._layers, self._is_old = model, dict(_named_layers(model)), is_old
        self._calls: dict[int, list[list[Tensor]]] = defaultdict(list)
        self._always_training: set[str] = set()
        # Whether the model takes and gives dicts, lists or single tensors, this one takes and gives lists.
        self._flat = keras.Model(model.inputs, model.outputs, name="keras")
        # A model that was built by a call records the size of that batch, though only a stateful one needs it.
        is_stateful = any(getattr(layer, "stateful", False) for layer in self._layers.values())
        specs = [tf.TensorSpec([x.shape[0] if is_stateful else None, *x.shape[1:]], x.dtype) for x in model.inputs]
        # Unlike tf.function, this adds no control edges, by which each output would depend on every variable.
        self._graph = v1.wrap_function(self._call, specs).graph

    def _call(self, *inputs: Tensor) -> None:
        call, graph = keras.Layer.__call__, v1.get_default_graph()

        def recording_call(layer: Any, *arguments: Any, **named: Any) -> Any:
            if named.get("training") is True:
                self._always_training.add(layer.name)
                named["training"] = False
            if self._is_old and "initial_state" in named and arguments and named.get("mask") is None:
                # Keras 3 passes no mask to a layer that takes a second tensor.
                named["mask"] = getattr(arguments[0], "_keras_mask", None)
            result = call(layer, *arguments, **named)
            if v1.get_default_graph() is graph:  # Not in the body of a loop.
                self._calls[id(layer)].append(list(filter(tf.is_symbolic_tensor, keras.tree.flatten(result))))
            return result

        # Keras has no other way to reach the layers of a model within a model.
        with (
            patch.object(keras.Layer, "__call__", recording_call),
            patch.object(keras.layers.TimeDistributed, "call", _call_time_distributed),
        ):
            outputs = keras.tree.flatten(self._flat(list(inputs), training=False))
        self._inputs = {x.name: tensor.name for x, tensor in zip(self._model.inputs, inputs, strict=True)}
        self._outputs: dict[str, str] = {}
        for name, tensor in zip(self._flat.output_names, outputs, strict=True):
            # An output has the name of its layer, with the number that tells it from the layer's others.
            own = (key for key, known in self._layer_tensors() if known == tensor.name and key.startswith(name))
            self._outputs[next(own, name)] = tensor.name

    def _layer_tensors(self) -> Iterator[tuple[str, str]]:
        """`lstm:1` is the second output of a layer, and `shared@2` the second call that Keras runs of a layer."""
        for name, layer in self._layers.items():
            calls = self._calls[id(layer)]
            for number, tensors in enumerate(calls, 1):
                call = f"{name}@{number}" if len(calls) > 1 else name
                yield from ((f"{call}:{index}" if index else call, x.name) for index, x in enumerate(tensors))

    def write(self, folder: Path, saved_by: str) -> None:
        meta = v1.MetaGraphDef(graph_def=self._graph.as_graph_def(add_shapes=True))
        meta.meta_info_def.meta_graph_version = saved_by
        variables = self._replace_captures(meta.graph_def)
        trainable = {id(variable) for variable in self._model.trainable_weights}
        listed = meta.collection_def[v1.GraphKeys.TRAINABLE_VARIABLES].node_list
        listed.value.extend(name for name, variable in variables.items() if id(variable) in trainable)
        for side, tensors in (("inputs", self._inputs), ("outputs", self._outputs)):
            for key, tensor in tensors.items():
                getattr(meta.signature_def["serving_default"], side)[key].name = tensor
        (folder / f"{PREFIX}.meta").write_bytes(meta.SerializeToString())
        facts = {"layers": dict(self._layer_tensors()), "always_training": sorted(self._always_training)}
        facts["vectorizers"] = [
            name for name, x in self._layers.items() if isinstance(x, keras.layers.TextVectorization)
        ]
        (folder / FACTS).write_text(json.dumps(facts))
        if variables:
            tf.raw_ops.SaveV2(
                prefix=str(folder / PREFIX),
                tensor_names=list(variables),
                shape_and_slices=[""] * len(variables),
                tensors=[variable.value for variable in variables.values()],
            )

    def _replace_captures(self, graph_def: Proto) -> dict[str, Any]:
        """A trace has a placeholder for each variable, table and large constant. Returns the variables by node."""
        graph, variables = Graph(graph_def), {}
        known = {id(variable.value.handle): (name, variable) for name, variable in _named_variables(self._layers)}
        for value, placeholder in self._graph.captures:
            if id(value) in known:
                name, variable = known[id(value)]
                node = add_variable(graph, name, variable.dtype, variable.shape)
                variables[node.name] = variable
            elif value.dtype == tf.resource:
                node = add_table(graph)
            else:
                content = v1.AttrValue(tensor=tf.make_tensor_proto(value.numpy()))
                node = graph.add("constant", "Const", dtype=type_attribute(value.dtype), value=content)
            graph_def.node.append(node)
            rewrite_node(graph[placeholder.name], "Identity", [node.name], T=type_attribute(value.dtype))
        return variables


def _call_time_distributed(wrapper: Any, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
    """All steps as one batch. In a graph of any length, Keras's own code makes as many steps as there are examples."""

    def merged(values: Tensor) -> Tensor:
        return tf.reshape(values, [-1, *keras.ops.shape(values)[2:]])

    given = {"training": training, "mask": None if mask is None else merged(mask)}
    taken = inspect.signature(wrapper.layer.call).parameters
    outputs = wrapper.layer.call(merged(inputs), **{name: value for name, value in given.items() if name in taken})
    return tf.reshape(outputs, [*keras.ops.shape(inputs)[:2], *keras.ops.shape(outputs)[1:]])


def _named_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The layers of a model within the model are `inner/layer`, and come before `inner` itself."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _named_layers(layer, f"{prefix}{layer.name}/")
        yield prefix + layer.name, layer


def _named_variables(layers: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Named by their layers. The start of Keras's own paths depends on the file's format."""
    for name, layer in layers.items():
        states = keras.tree.flatten(layer.states) if getattr(layer, "stateful", False) else []
        for variable in () if isinstance(layer, keras.Model) else [*layer.variables, *states]:
            yield f"{name}/{f'/{variable.path}'.rpartition(f'/{layer.name}/')[2].lstrip('/')}", variable


if __name__ == "__main__":
    main(*sys.argv[1:])
