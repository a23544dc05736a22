"""The signatures of a model, and the SavedModel that holds them."""

from pathlib import Path
from typing import Any

from expframe.config.schema import DecodeConfig
from expframe.contract.wires import Prediction
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.data.lookup_tables import Vocabularies
from expframe.graft.graph import Graph, every_node
from expframe.graph.builder import Model
from expframe.inference import serving_fields as fields
from expframe.inference.predictor import Heads

DEFAULT = "serving_default"

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Serving:
    """Puts tokenizers and vocabularies around a model in the default graph. The model takes no batches after that."""

    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._model, self._vocabularies = model, Vocabularies()
        given = {name: model.fields[name] for name in model.config.data.inputs}
        self.inputs = fields.placeholders(given)
        model.inputs.update({name: fields.encode(it, self.inputs, self._vocabularies) for name, it in given.items()})
        heads = Heads(model, decode)
        self.head = heads.choose()
        heads.require_offered(self.head)
        outputs = {head: self._outputs(head, prediction) for head, prediction in heads.predictions.items()}
        self.signatures = (outputs if len(outputs) > 1 else {}) | {DEFAULT: outputs[self.head]}
        """The outputs of each. Where several heads predict, each has a signature of its name."""
        self._refuse_python(outputs)

    def write(self, session: v1.Session, folder: Path) -> None:
        """The model's variables must have their values in this session."""
        self._vocabularies.fill(session)
        signatures = {
            name: v1.saved_model.build_signature_def(
                _described(self.inputs), _described(outputs), tf.saved_model.PREDICT_METHOD_NAME
            )
            for name, outputs in self.signatures.items()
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
        # The caller needs these to split and join what it sends and gets as tokens.
        for name, field in self._model.fields.items():
            if field.vocabulary and field.vocabulary.subwords:
                (folder / "assets").mkdir(exist_ok=True)
                (folder / "assets" / f"{name}.model").write_bytes(field.vocabulary.subwords.model)

    def _outputs(self, head: str, prediction: Prediction) -> dict[str, Tensor]:
        field = self._model.answer_field(head)
        outputs = {"answer": fields.decode(field, prediction, self._vocabularies), "score": prediction.scores}
        if prediction.ranked:
            examples, listed = prediction.n_best()
            answers = fields.decode(field, listed, self._vocabularies)
            outputs |= {"n_best_input": examples, "n_best_answer": answers, "n_best_score": listed.scores}
        return {name: tf.identity(it, f"serving/{head}/{name}") for name, it in outputs.items() if it is not None}

    @staticmethod
    def _refuse_python(outputs: dict[str, dict[str, Tensor]]) -> None:
        graph = Graph(v1.get_default_graph().as_graph_def())
        needed = graph.extract(graph.ancestors(it.name for head in outputs.values() for it in head.values()))
        for node in every_node(needed):
            if node.op in _PYTHON_OPS:
                raise UserError(
                    f"{node.name} calls a Python function, which a SavedModel cannot hold. "
                    "Write that part of the component in TensorFlow's ops."
                )


def _described(tensors: dict[str, Tensor]) -> dict[str, Any]:
    # TensorFlow's own function for this prints a warning that users can do nothing about.
    return {
        key: v1.TensorInfo(name=it.name, dtype=it.dtype.as_datatype_enum, tensor_shape=it.shape.as_proto())
        for key, it in tensors.items()
    }
