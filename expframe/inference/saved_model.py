"""Exports a run as a SavedModel, which takes the fields' values and gives answers in ops that every TensorFlow has."""

import shlex
from pathlib import Path
from typing import Any, cast

from expframe.config.decode import DecodeConfig
from expframe.contract import Prediction
from expframe.core import Tensor, UserError, format_bytes, listing, say, tf, v1, warn
from expframe.data.fields import Field, TokenField, token_fields
from expframe.data.fields.details import Detail
from expframe.data.vocabulary import LookupTables
from expframe.files.outputs import replacing_folder
from expframe.graft.graph import Graph, every_node, show_shape
from expframe.graph import Model, error_reason
from expframe.graph.builder import as_input
from expframe.graph.wiring import DATA, LENGTH
from expframe.inference.predictor import Heads
from expframe.inference.trained import build_stored_model, describe_steps, restore_model
from expframe.layers.loops import portable_loops
from expframe.runs import Job
from expframe.sources.checkpoint_reader import is_pattern

_GRAPH = "saved_model.pb"
_SAVED_MODEL_ENTRIES = {_GRAPH, "variables", "assets", "fingerprint.pb"}
_VECTOR_SUFFIXES = (".vec", ".bin", ".txt")
DEFAULT_SIGNATURE = "serving_default"
N_BEST_SIGNATURE = "n_best"

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Signatures:
    """Builds a model's prediction path in the default graph, with each field's encoding before it and decoding after.

    The model's inputs are replaced, so it cannot be fed batches afterwards. With `batch_first`, every signature gives
    n-best lists as the one called `n_best` does: in a row for each input, which TensorFlow Serving's `instances` needs.
    """

    def __init__(self, model: Model, decode: DecodeConfig, batch_first: bool = False) -> None:
        self._model, self._tables = model, LookupTables()
        fields = {name: model.fields[name] for name in model.config.data.inputs if not _is_only_paired(model, name)}
        self.assets = _assets([*fields.values(), *(field for field in model.fields.values() if field.config.answer)])
        """The files that the caller needs: for each field, their contents by name."""
        self.inputs = {
            name: v1.placeholder(*field.serving_spec(fields), name=f"serving/{name}") for name, field in fields.items()
        }
        self.notes = {name: field.serving_note for name, field in fields.items()}
        """What the caller must know about each input."""
        asked_for: dict[str, Tensor] = {}
        for name, field in fields.items():
            details = {detail.name: self._detail(field, detail, asked_for) for detail in field.details}
            model.inputs[name] = as_input(field, *field.serving_input(self.inputs, self._tables), details)
        heads = Heads(model, decode)
        self.inputs |= {name: given for name, given in asked_for.items() if given in model.needed_details}
        self.head = heads.choose()
        heads.check_decode_options(self.head)
        by_head = {head: self._head_outputs(head, found, batch_first) for head, found in heads.predictions.items()}
        _refuse_python_ops([tensor for outputs in by_head.values() for tensor in outputs.values()])
        self.outputs = (by_head if len(by_head) > 1 else {}) | {DEFAULT_SIGNATURE: by_head[self.head]}
        """By signature. Where several heads predict, each has a signature of its name."""
        if (chosen := heads.predictions[self.head]).ranked:
            self.outputs.setdefault(N_BEST_SIGNATURE, self._head_outputs(self.head, chosen, batch_first=True))

    def write(self, session: v1.Session, folder: Path) -> None:
        """Writes the SavedModel. The model's variables must have their values in this session."""
        self._tables.fill(session)
        signatures = {
            name: v1.saved_model.build_signature_def(
                _tensor_infos(self.inputs), _tensor_infos(outputs), tf.saved_model.PREDICT_METHOD_NAME
            )
            for name, outputs in self.outputs.items()
        }
        with session.graph.as_default():
            builder = v1.saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(
                session,
                [tf.saved_model.SERVING],
                signatures,
                main_op=v1.tables_initializer(),
                clear_devices=True,
                strip_default_attrs=True,
            )
            builder.save()
        for files in self.assets.values():
            for name, content in files.items():
                (folder / "assets").mkdir(exist_ok=True)
                (folder / "assets" / name).write_bytes(content)

    def _detail(self, field: Field, detail: Detail, asked_for: dict[str, Tensor]) -> Tensor:
        """A detail as the graph computes it, or else an input for it, which is added to `asked_for`."""
        if (computed := detail.from_given(self.inputs[field.name], cast(TokenField, field).tokenizer)) is not None:
            return computed
        name = f"{field.name}_{detail.name}"
        self.notes[name] = detail.serving_note
        return asked_for.setdefault(name, v1.placeholder(tf.int32, [None, *detail.shape], f"serving/{name}"))

    def _head_outputs(self, head: str, prediction: Prediction, batch_first: bool) -> dict[str, Tensor]:
        def answers(prediction: Prediction) -> Tensor:
            return self._model.answer_field(head).serving_output(prediction.values, prediction.lengths, self._tables)

        outputs = {"answer": answers(prediction), "score": prediction.scores}
        if prediction.threshold:
            outputs["probabilities"] = prediction.probabilities
        if prediction.ranked:
            examples, listed = prediction.n_best()
            lists = {"n_best_answer": answers(listed), "n_best_score": listed.scores}
            outputs |= _row_for_each_input(lists, examples) if batch_first else {"n_best_input": examples} | lists
        present = (name for name, tensor in outputs.items() if tensor is not None)
        return {name: tf.identity(outputs[name], f"serving/{head}/{name}") for name in present}


def _row_for_each_input(lists: dict[str, Tensor], examples: Tensor) -> dict[str, Tensor]:
    """From a row for each listed answer, of which `examples` tells the input, to padded lists and their lengths."""
    rows = {name: tf.RaggedTensor.from_value_rowids(values, examples, validate=False) for name, values in lists.items()}
    return {
        "n_best_answer": rows["n_best_answer"].to_tensor(),
        # JSON has no -Infinity, and strict clients refuse a whole response that holds one.
        "n_best_score": rows["n_best_score"].to_tensor(tf.float32.min),
        "n_best_count": tf.cast(rows["n_best_score"].row_lengths(), tf.int32),
    }


def _is_only_paired(model: Model, name: str) -> bool:
    """Whether the field reaches the model only within another's ids, which the caller makes from both texts."""
    tokenizers = (field.tokenizer for field in token_fields(model.fields).values())
    wired = {wire.removesuffix(f".{LENGTH}") for part in model.config.model.values() for wire in part.inputs.values()}
    is_paired = any(tokenizer.is_pretrained and tokenizer.pair == name for tokenizer in tokenizers)
    return is_paired and f"{DATA}.{name}" not in wired


def _assets(fields: list[Field]) -> dict[str, dict[str, bytes]]:
    """Where two fields have different files of one name, the later one's name begins with its field."""
    first: dict[str, bytes] = {}
    return {
        field.name: {
            name if first.setdefault(name, content) == content else f"{field.name}.{name}": content
            for name, content in field.assets().items()
        }
        for field in fields
    }


def _refuse_python_ops(outputs: list[Tensor]) -> None:
    graph = Graph(v1.get_default_graph().as_graph_def())
    for node in every_node(graph.extract(graph.ancestors(tensor.name for tensor in outputs))):
        if node.op in _PYTHON_OPS:
            raise UserError(
                f"{node.name} calls a Python function, which a SavedModel cannot hold. "
                "Write that part of the component in TensorFlow's ops."
            )


def _tensor_infos(tensors: dict[str, Tensor]) -> dict[str, Any]:
    # TensorFlow's own function for this prints a warning that users can do nothing about.
    return {
        key: v1.TensorInfo(name=tensor.name, dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto())
        for key, tensor in tensors.items()
    }


def export_saved_model(job: Job, output: str) -> None:
    config = job.raw_config
    if output == "-" or output.endswith(_VECTOR_SUFFIXES) or config.binary != "auto":
        raise UserError(
            "a SavedModel is a folder, and `output` or `binary` suggests a file of word vectors. "
            "Add component=NAME for those, or name a folder as in output=saved_model."
        )
    for_serving = config.format == "serving"
    require_free = _require_new_version if for_serving else _require_replaceable
    try:
        output = _version_folder(output) if for_serving else output
        require_free(path := Path(output).expanduser().resolve(), output)
        with tf.Graph().as_default(), portable_loops():
            model = build_stored_model(config, job.folder)
            signatures = Signatures(model, config.decode, batch_first=for_serving)
            session, steps = restore_model(model, job.folder)
        with session, replacing_folder(path) as staging:
            signatures.write(session, staging)
            require_free(path, output)  # Minutes may have passed.
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"output: {output} cannot be written: {error_reason(error)}") from error
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    say(f"Wrote {describe_steps(steps)} of {job.folder} to {output} as a SavedModel ({format_bytes(size)})")
    say(_usage(model, signatures, str(Path(output).expanduser())))
    if for_serving:
        options = ["--rest_api_port=8501", f"--model_name={config.name}", f"--model_base_path={path.parent}"]
        say(f"To serve it:\n  tensorflow_model_server {shlex.join(options)}")
    if is_pattern(output):
        warn(f"TensorFlow takes [, * and ? in a path for wildcards. If it cannot load {output}, move that folder.")


def _version_folder(output: str) -> str:
    """TensorFlow Serving watches a folder of numbered versions, and loads the highest. `output` may name either."""
    folder = Path(output).expanduser()
    if folder.name.isdecimal():
        return output
    if (folder / _GRAPH).exists():
        raise UserError(
            f"output: {output} is a SavedModel, and format=serving needs a folder of versions. Name another."
        )
    versions = (int(entry.name) for entry in folder.glob("*") if entry.name.isdecimal())
    return str(Path(output, str(max(versions, default=0) + 1)))


def _require_new_version(path: Path, output: str) -> None:
    if path.exists():
        raise UserError(
            f"output: {output} exists, and TensorFlow Serving does not load a version twice. "
            f"To write the next one, set output={Path(output).parent}."
        )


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
    answer = model.answer_field(signatures.head)
    assets = signatures.assets | {"answer": signatures.assets[answer.name]}
    notes = {
        name: "".join([note, *(f"; see assets/{file}" for file in assets.get(name, ()))])
        for name, note in (signatures.notes | {"answer": answer.serving_note}).items()
    }
    lines = [
        f"  {role:<7}{name}: {tensor.dtype.name} {show_shape(tensor.shape)}"
        + (f"  {notes[name]}" if notes.get(name) else "")
        for role, tensors in (("takes", signatures.inputs), ("gives", signatures.outputs[DEFAULT_SIGNATURE]))
        for name, tensor in tensors.items()
    ]
    if "n_best_input" in signatures.outputs[DEFAULT_SIGNATURE]:
        lines.append(f"  The signature {N_BEST_SIGNATURE} gives those lists in a row for each input")
    if heads := [name for name in signatures.outputs if name in model.config.model]:
        lines.append(f"  That is {signatures.head}. Each head has a signature of its name: {listing(heads)}")
    arguments = ", ".join(f"{name}={_example_argument(tensor)}" for name, tensor in signatures.inputs.items())
    lines += ["To call it:", "  import tensorflow as tf", f"  model = tf.saved_model.load({folder!r})"]
    return "\n".join([*lines, f"  print(model.signatures[{DEFAULT_SIGNATURE!r}]({arguments})['answer'])"])


def _example_argument(tensor: Tensor) -> str:
    if tensor.dtype == tf.string:
        return f"tf.constant({['some text'] if tensor.shape.rank == 1 else [['some', 'tokens']]})"
    return f"tf.zeros({[1 if size is None else size for size in tensor.shape]}, tf.{tensor.dtype.name})"
