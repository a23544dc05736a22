"""The JSON of TensorFlow Serving's REST protocol: predict requests and responses, status and metadata."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from expframe.core import UserError, listing

VERSION = "1"
"""A server has one version of one model."""

Predictions = list[dict[str, Any]]
"""For each instance, its outputs by name."""

_EXAMPLE = '{"instances": ["some text"]}'
_DTYPES = {"string": "DT_STRING", "float32": "DT_FLOAT", "int32": "DT_INT32"}


class TensorSpec(NamedTuple):
    """An input or an output. Its shape begins with the batch, and None is a size that varies."""

    dtype: str
    shape: tuple[int | None, ...]


@dataclass(frozen=True)
class PredictRequest:
    """A request in the row format, `instances`, or in the column format, `inputs`. Both are held as rows."""

    instances: list[Any]
    signature_name: str
    is_columnar: bool

    @classmethod
    def parse(cls, body: bytes) -> "PredictRequest":
        try:
            given = json.loads(body, object_hook=_decode_base64)
        except (ValueError, RecursionError) as error:
            raise UserError(f"the body must be JSON in UTF-8, such as {_EXAMPLE}: {error}") from error
        if not isinstance(given, dict) or ("instances" in given) == ("inputs" in given):
            raise UserError(f'the body must be an object with either "instances" or "inputs", such as {_EXAMPLE}.')
        if not isinstance(signature_name := given.get("signature_name", ""), str):
            raise UserError('"signature_name" must be a string.')
        if "instances" in given:
            return cls(_batch(given["instances"], "instances"), signature_name, False)
        return cls(_as_rows(given["inputs"]), signature_name, True)

    def response(self, predictions: Predictions) -> dict[str, Any]:
        """In the request's own format."""
        if self.is_columnar:
            return {"outputs": {name: [outputs[name] for outputs in predictions] for name in predictions[0]}}
        return {"predictions": predictions}


def _decode_base64(value: dict[str, Any]) -> Any:
    """Clients may send any string as {"b64": ...}. No field takes bytes, so they must spell a text."""
    if value.keys() != {"b64"}:
        return value
    try:
        return base64.b64decode(value["b64"], validate=True).decode()
    except (ValueError, TypeError) as error:
        raise UserError(f'"b64" must hold text in UTF-8, encoded in Base64: {error}') from error


def _batch(values: Any, key: str) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise UserError(f'"{key}" must be a list with a value for each example, not {json.dumps(values):.60}.')
    return values


def _as_rows(inputs: Any) -> list[Any]:
    if not (isinstance(inputs, dict) and inputs):
        return _batch(inputs, "inputs")
    columns = {name: _batch(values, f"inputs.{name}") for name, values in inputs.items()}
    if len(set(map(len, columns.values()))) > 1:
        sizes = listing(f"{name} has {len(values):,}" for name, values in columns.items())
        raise UserError(f'the lists in "inputs" must have one value for each example, and {sizes}.')
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def status() -> dict[str, Any]:
    available = {"version": VERSION, "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    return {"model_version_status": [available]}


def metadata(name: str, signature_defs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "model_spec": {"name": name, "signature_name": "", "version": VERSION},
        "metadata": {"signature_def": {"signature_def": signature_defs}},
    }


def signature_def(inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]) -> dict[str, Any]:
    return {
        "inputs": {name: _tensor_info(name, spec) for name, spec in inputs.items()},
        "outputs": {name: _tensor_info(name, spec) for name, spec in outputs.items()},
        "method_name": "tensorflow/serving/predict",
    }


def _tensor_info(name: str, spec: TensorSpec) -> dict[str, Any]:
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in spec.shape]
    return {"dtype": _DTYPES[spec.dtype], "tensor_shape": {"dim": sizes, "unknown_rank": False}, "name": f"{name}:0"}
