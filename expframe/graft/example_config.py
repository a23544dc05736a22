"""The YAML block that `mode=inspect` ends in. It is built first, so that it works as printed or says why not."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

import yaml

from expframe.contract import Features
from expframe.core import Tensor, UserError, tf, v1
from expframe.graft.cutter import Cutter
from expframe.graft.model_files import ForeignModel
from expframe.graft.ports import adapt_inputs, adapt_outputs
from expframe.graft.subgraph import CutRequest
from expframe.graft.weights import Weight


def example_config(model: ForeignModel, location: str, requests: Iterable[CutRequest]) -> Iterator[str]:
    """The block for the first request that can be built, or else for the first of all."""
    refused = []
    for request in requests:
        try:
            _build(model.copy(), request)
        except (UserError, ValueError) as error:
            refused.append((request, error))
            continue
        yield "\nTo build on it, put this under `model`, wire its inputs to your fields, and wire a head to `base`:"
        yield from _block(location, request)
        return
    for request, refusal in refused[:1]:
        yield f"\nIt cannot be grafted as it is: {refusal}\nOnce that is mended, start from this, under `model`:"
        yield from _block(location, request)


def port_name(name: str) -> str:
    """A name that a port and a field can have, and that YAML reads as text, unlike `on` and `null`."""
    word = re.sub(r"\W", "_", name.rpartition("/")[2], flags=re.ASCII).lower()
    is_fit = word[:1].isalpha() and word not in ("path", "scope", "self") and yaml.safe_load(word) == word
    return word if is_fit else f"x_{word}"


def _build(model: ForeignModel, request: CutRequest) -> None:
    """As a `Graft` does, in a scratch graph and on data of the shapes that the model declares."""
    subgraph, _ = Cutter(model, request, dict.fromkeys(request.input_tensors, "float32")).cut()
    if any(end.shape is None for end in subgraph.inputs.values()):
        return  # All shapes will follow from those of the user's data.
    with tf.Graph().as_default():
        shapes = {port: [None, *(end.shape or [])[1:]] for port, end in subgraph.inputs.items()}
        ports = {port: Features(v1.placeholder(subgraph.inputs[port].dtype, shape)) for port, shape in shapes.items()}
        fed = {port: x.values for port, x in adapt_inputs(subgraph, ports, []).items()}
        weights = {tensor: _stand_in(weight) for tensor, weight in subgraph.weights.items()}
        adapt_outputs(subgraph, subgraph.apply(fed, weights, subgraph.fixed_batch_size), [], {})


def _stand_in(weight: Weight) -> Tensor:
    value = v1.placeholder(weight.dtype, weight.shape)
    return v1.Variable(value, use_resource=True).handle if weight.is_resource else value


def _block(location: str, request: CutRequest) -> Iterator[str]:
    yield "  base:"
    yield "    _target_: expframe.components.Graft"
    yield f"    path: {_quoted(location)}"
    if request.signature:
        yield f"    signature: {_quoted(request.signature)}"
    yield f"    inputs: {{{', '.join(f'{port}: data.{port}' for port in request.input_tensors)}}}"
    yield f"    input_tensors: {_mapping(request.input_tensors)}"
    yield f"    output_tensors: {_mapping(request.output_tensors)}"
    if request.constants:
        yield f"    constants: {json.dumps(request.constants)}"
    yield "    freeze: true"


def _mapping(tensors: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{name}: {_quoted(tensor)}' for name, tensor in tensors.items())}}}"


def _quoted(text: str) -> str:
    """OmegaConf would take `${` for an interpolation."""
    return json.dumps(text.replace("${", "\\${"), ensure_ascii=False)
