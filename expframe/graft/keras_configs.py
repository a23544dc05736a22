"""Reads the JSON in which Keras describes a model, and rewrites Keras 2's so that Keras 3 builds the same model.

Keras 3 opens the files of Keras 2, but fails on many of them, and computes `hard_sigmoid` in another way.
"""

import re
from collections.abc import Iterator
from typing import Any

OLD_HARD_SIGMOID = "hard_sigmoid_of_keras_2"

_MODELS = ("Model", "Functional", "Sequential")
# By class: settings that Keras 3 no longer takes, and that have no effect on a prediction.
_UNUSED_SETTINGS = {
    r"(Depthwise|Separable)Conv.D": ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"),
    r"Conv.DTranspose": ("groups",),
    r"SpatialDropout.D": ("trainable", "noise_shape"),
    r"MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
    r".*": ("rng_type",),
}
# Settings that Keras 3 no longer takes, and always treats as false.
_FALSE_SETTINGS = ("time_major", "softmax_robust_masking")
_RECURRENT_LAYERS = re.compile(r".*(RNN|LSTM|GRU)(.D)?|Bidirectional")


def objects_in(config: Any) -> Iterator[dict[str, Any]]:
    """Every layer, model or other object that a config describes, the outer ones first."""
    if isinstance(config, dict) and isinstance(config.get("class_name"), str) and "config" in config:
        yield config
    if isinstance(config, dict | list):
        for child in config.values() if isinstance(config, dict) else config:
            yield from objects_in(child)


def keep_axes(config: dict[str, Any]) -> None:
    """Keras silently drops an `axis` that is not one number, from a layer that names no module, as in an .h5 file."""
    for found in objects_in(config):
        axis = found["config"].get("axis", 0) if isinstance(found["config"], dict) else 0
        if axis is None or (isinstance(axis, list) and len(axis) != 1):
            found.setdefault("module", "keras.layers")


def upgrade(config: dict[str, Any]) -> None:
    """Rewrites a config of Keras 2 in place. What it does not know is left for Keras 3 to refuse."""
    for found in objects_in(config):
        kind = found["class_name"]
        if kind == "Sequential" and isinstance(found["config"], list):
            found["config"] = {"name": "sequential", "layers": found["config"]}
        if kind in _MODELS:
            _upgrade_connections(found["config"])
            if "module" in found:
                found["module"] = "keras" if kind == "Sequential" else "keras.src.models.functional"
            # Keras 3 converts the settings of a model's layers only if they name no module.
            for layer in found["config"]["layers"]:
                layer.pop("module", None)
        if isinstance(found["config"], dict) and "name" in found["config"]:
            found.pop("build_config", None)
            _upgrade_settings(kind, found["config"])


def _upgrade_settings(kind: str, settings: dict[str, Any]) -> None:
    settings["name"] = _without_slashes(settings["name"])
    for pattern, names in _UNUSED_SETTINGS.items():
        for name in names if re.fullmatch(pattern, kind) else ():
            settings.pop(name, None)
    for name in _FALSE_SETTINGS:
        if settings.get(name) is False:
            del settings[name]
    if kind == "GRU":
        settings.setdefault("reset_after", False)
    for wrapped in filter(None, map(settings.get, ("layer", "backward_layer", "cell"))):
        wrapped.setdefault("module", "keras" if wrapped["class_name"] in _MODELS else "keras.layers")
    if isinstance(policy := settings.get("dtype"), dict):
        settings["dtype"] = policy["config"]["name"]
    for name in ("activation", "recurrent_activation"):
        if settings.get(name) == "hard_sigmoid":
            settings[name] = OLD_HARD_SIGMOID


def _upgrade_connections(model: dict[str, Any]) -> None:
    """Keras 2 numbers the calls of an inner model from 1 if it has inputs of its own. Keras 3 does only in outputs."""
    layers = [layer for layer in model["layers"] if "inbound_nodes" in layer]
    inner = list(_references([layer["inbound_nodes"] for layer in layers]))
    ends = list(_references([model.get("input_layers"), model.get("output_layers")]))
    for layer in layers:
        own = [reference for reference in (*inner, *ends) if reference[0] == layer["name"]]
        if layer["class_name"] in _MODELS and own:
            first = min(reference[1] for reference in own)
            for reference in own:
                is_end = any(reference is end for end in ends)
                reference[1] += int(is_end and layer["class_name"] != "Sequential") - first
    for reference in (*inner, *ends):
        reference[0] = _without_slashes(reference[0])
    for layer in layers:
        layer["name"] = _without_slashes(layer["name"])
        layer["inbound_nodes"] = [_upgrade_call(layer["class_name"], call) for call in layer["inbound_nodes"]]
    # Keras 2 gives a single output as a tensor, and not as the list of one that it saves.
    if isinstance(outputs := model.get("output_layers"), list) and len(outputs) == 1:
        model["output_layers"] = outputs[0]


def _upgrade_call(kind: str, call: Any) -> Any:
    """In Keras 2's notation, Keras 3 reads neither an initial state nor a tensor that is passed by name."""
    match call:
        case [[str(), int(), int(), dict() as named], *others]:
            states = others if _RECURRENT_LAYERS.fullmatch(kind) else []
            if states or any(_references(named)):
                named = named | {"initial_state": states} if states else named
                return {"args": [_as_tensors(call if others and not states else call[0])], "kwargs": _as_tensors(named)}
    return call


def _as_tensors(value: Any) -> Any:
    """Spells each reference as Keras 3 does, which takes the shape and the dtype from the layer that it names."""
    match value:
        case [str(), int(), int(), *_]:
            config = {"shape": [], "dtype": "float32", "keras_history": value[:3]}
            return {"class_name": "__keras_tensor__", "config": config}
        case list():
            return list(map(_as_tensors, value))
        case dict():
            return {key: _as_tensors(child) for key, child in value.items()}
    return value


def _references(value: Any) -> Iterator[list[Any]]:
    """The lists that stand for a tensor: a layer's name, the number of its call and the number of its output."""
    match value:
        case [str(), int(), int(), *named]:
            yield value
            yield from _references(named)
        case list() | dict():
            for child in value.values() if isinstance(value, dict) else value:
                yield from _references(child)


def _without_slashes(name: str) -> str:
    """Keras 3 refuses names such as DenseNet's conv1/conv. Weights are loaded in order, and not by name."""
    return name.replace("/", "_")
