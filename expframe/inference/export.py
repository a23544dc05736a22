"""Exports a run as a SavedModel, replacing nothing but an earlier export, and shows how to call it."""

from pathlib import Path

from expframe.core.console import format_bytes, say
from expframe.core.errors import UserError, listing
from expframe.core.tensorflow import Tensor, tf
from expframe.files.outputs import replacing_folder
from expframe.graph.builder import Model
from expframe.graph.session import error_reason
from expframe.inference.signatures import DEFAULT_SIGNATURE, Signatures
from expframe.inference.trained import build_stored_model, describe_steps, restore_model
from expframe.runs.job import Job

_GRAPH = "saved_model.pb"
_SAVED_MODEL_ENTRIES = {_GRAPH, "variables", "assets", "fingerprint.pb"}
_VECTOR_SUFFIXES = (".vec", ".bin", ".txt")


def export_saved_model(job: Job, output: str) -> None:
    config, path = job.raw_config, Path(output).expanduser().resolve()
    if output == "-" or output.endswith(_VECTOR_SUFFIXES) or config.binary != "auto":
        raise UserError(
            "a SavedModel is a folder, and `output` or `binary` suggests a file of word vectors. "
            "Add component=NAME for those, or name a folder as in output=saved_model."
        )
    try:
        _require_replaceable(path, output)
        with tf.Graph().as_default():
            model = build_stored_model(config, job.folder)
            signatures = Signatures(model, config.decode)
            session, steps = restore_model(model, job.folder)
        with session, replacing_folder(path) as staging:
            signatures.write(session, staging)
            _require_replaceable(path, output)  # Minutes may have passed.
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"output: {output} cannot be written: {error_reason(error)}") from error
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    say(f"Wrote {describe_steps(steps)} of {job.folder} to {output} as a SavedModel ({format_bytes(size)})")
    say(_usage(model, signatures, str(Path(output).expanduser())))


def _require_replaceable(path: Path, output: str) -> None:
    """Replacing a folder deletes all that it holds, so that must be a SavedModel and no more."""
    if not path.exists():
        return
    names = {entry.name for entry in path.iterdir()} if path.is_dir() else None
    if names is None or (names and _GRAPH not in names):
        raise UserError(f"output: {output} exists and is not a SavedModel, so it is left as it is. Name a new folder.")
    if others := sorted(names - _SAVED_MODEL_ENTRIES):
        raise UserError(
            f"output: {output} holds more than a SavedModel: {listing(others)}. Move that away, or name a new folder."
        )


def _usage(model: Model, signatures: Signatures, folder: str) -> str:
    """The signature, and code that calls it."""
    notes = {name: model.fields[name].serving_note for name in signatures.inputs}
    notes["answer"] = model.answer_field(signatures.head).serving_note
    lines = [
        f"  {role:<7}{name}: {tensor.dtype.name} {_shape(tensor)}" + (f"  {notes[name]}" if notes.get(name) else "")
        for role, tensors in (("takes", signatures.inputs), ("gives", signatures.outputs[DEFAULT_SIGNATURE]))
        for name, tensor in tensors.items()
    ]
    if heads := [name for name in signatures.outputs if name != DEFAULT_SIGNATURE]:
        lines.append(f"  That is {signatures.head}. Each head has a signature of its name: {listing(heads)}")
    arguments = ", ".join(f"{name}={_example_argument(tensor)}" for name, tensor in signatures.inputs.items())
    code = [
        "import tensorflow as tf",
        f"model = tf.saved_model.load({folder!r})",
        f"print(model.signatures[{DEFAULT_SIGNATURE!r}]({arguments})['answer'])",
    ]
    return "\n".join([*lines, "To call it:", *(f"  {line}" for line in code)])


def _shape(tensor: Tensor) -> str:
    if tensor.shape.rank is None:
        return "[...]"
    return f"[{', '.join('?' if size is None else str(size) for size in tensor.shape)}]"


def _example_argument(tensor: Tensor) -> str:
    if tensor.dtype == tf.string:
        return f"tf.constant({['some text'] if tensor.shape.rank == 1 else [['some', 'tokens']]})"
    return f"tf.zeros({[1, *tensor.shape[1:]]}, tf.{tensor.dtype.name})"
