"""Calls SavedModels as a program without expframe does: `python stranger.py CALLS.json` writes results.json."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

sys.modules["expframe"] = None  # Any import of it now fails.

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402


def call(model, signature, inputs):
    function = model.signatures[signature]
    types = {name: spec.dtype for name, spec in function.structured_input_signature[1].items()}
    try:
        outputs = function(**{name: tf.constant(values, types[name]) for name, values in inputs.items()})
    except tf.errors.InvalidArgumentError as error:
        return str(error)
    return {name: np.asarray(value).tolist() for name, value in outputs.items()}


def printed_by(code):
    with redirect_stdout(io.StringIO()) as text:
        exec(code, {})
    return text.getvalue()


cases = json.loads(Path(sys.argv[1]).read_text("utf-8"))
# All are loaded before any is called, as they must not share a table or a variable.
models = {name: tf.saved_model.load(case["folder"]) for name, case in cases.items()}
results = {
    name: {key: call(models[name], *request) for key, request in case["calls"].items()}
    | {"usage": printed_by(case["usage"])}
    for name, case in cases.items()
}
Path("results.json").write_text(json.dumps(results, default=bytes.decode), "utf-8")
