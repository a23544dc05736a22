"""The graph of a SavedModel: from callers' raw values to answers, in ops that every TensorFlow has."""

from pathlib import Path
from typing import Any

from expframe.config.schema import DecodeConfig
from expframe.contract.wires import Features, Prediction
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.data.vocabulary import LookupTables
from expframe.graft.graph import Graph, every_node
from expframe.graph.builder import Model
from expframe.inference.predictor import Heads

DEFAULT_SIGNATURE = "serving_default"

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Signatures:
    """Builds a model's prediction path in the default graph, with each field's encoding before it and decoding after.

    The model's inputs are replaced, so it cannot be fed batches afterwards.
    """

    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._model, self._tables = model, LookupTables()
        fields = {name: model.fields[name] for name in model.config.data.inputs}
        self.inputs = {
            name: v1.placeholder(*field.serving_spec(fields), name=f"serving/{name}") for name, field in fields.items()
        }
        for name, field in fields.items():
            model.inputs[name] = Features(*field.serving_input(self.inputs, self._tables), field.vocabulary)
        heads = Heads(model, decode)
        self.head = heads.choose()
        heads.check_decode_options(self.head)
        by_head = {head: self._head_outputs(head, prediction) for head, prediction in heads.predictions.items()}
        _refuse_python_ops([tensor for outputs in by_head.values() for tensor in outputs.values()])
        self.outputs = (by_head if len(by_head) > 1 else {}) | {DEFAULT_SIGNATURE: by_head[self.head]}
        """By signature. Where several heads predict, each has a signature of its name."""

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
        for field in self._model.fields.values():
            for name, content in field.assets().items():
                (folder / "assets").mkdir(exist_ok=True)
                (folder / "assets" / name).write_bytes(content)

    def _head_outputs(self, head: str, prediction: Prediction) -> dict[str, Tensor]:
        def answers(prediction: Prediction) -> Tensor:
            return self._model.answer_field(head).serving_output(prediction.values, prediction.lengths, self._tables)

        outputs = {"answer": answers(prediction), "score": prediction.scores}
        if prediction.ranked:
            examples, listed = prediction.n_best()
            outputs |= {"n_best_input": examples, "n_best_answer": answers(listed), "n_best_score": listed.scores}
        return {
            name: tf.identity(tensor, f"serving/{head}/{name}")
            for name, tensor in outputs.items()
            if tensor is not None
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
