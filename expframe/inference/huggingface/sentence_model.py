"""A chain as a sentence-transformers model: a Transformer, then Pooling, Dense and Normalize modules."""

from collections.abc import Iterator
from typing import Any

from expframe.components import CosineSimilarity, PreClassifier
from expframe.core import UserError
from expframe.huggingface import sentence_modules
from expframe.huggingface.architecture import Activation
from expframe.huggingface.model_files import CONFIG
from expframe.huggingface.sentence_modules import HEAD_PREFIX, MODULES, POOLING_SWITCHES, Pooling
from expframe.huggingface.tensors import WEIGHTS
from expframe.inference.huggingface.chain import SAVED_MODEL_ADVICE
from expframe.inference.huggingface.classifier import CLASS_NAMES
from expframe.inference.huggingface.parts import Export, Parts, Tensors, prefixed

LABELS = "labels.json"

_ACTIVATIONS = {
    "linear": "linear.Identity",
    "gelu": "activation.GELU",
    "relu": "activation.ReLU",
    "silu": "activation.SiLU",
    "tanh": "activation.Tanh",
    "sigmoid": "activation.Sigmoid",
}

_Module = tuple[str, dict[str, Any]]
"""A module's class, and the files in its folder."""


class SentenceModel:
    """The modules after the Transformer. A `Classifier` or a `Regressor` becomes the last Dense module."""

    def __init__(self, parts: Parts) -> None:
        self._parts, chain = parts, parts.chain
        if parts.tokenizer.paired:
            raise UserError(
                f"field {chain.field} holds a pair of texts, and a sentence-transformers model reads one. Train with a "
                f"PreClassifier on {chain.encoder}.first, as classify_hf has unless tuning=frozen. {SAVED_MODEL_ADVICE}"
            )
        for layer in chain.layers:
            if parts.class_of(layer) is PreClassifier and parts.architecture.classifier_norm:
                raise UserError(
                    f"model.{layer} ends in a norm, which a Dense module of sentence-transformers lacks. Train with a "
                    f"Dense in its place. {SAVED_MODEL_ADVICE}"
                )

    def module_files(self) -> dict[str, Any]:
        """All but the Transformer's config and weights."""
        parts = self._parts
        listed, files = [("Transformer", "")], parts.tokenizer_files()
        for kind, own_files in self._modules():
            listed.append((kind, folder := f"{len(listed)}_{kind}"))
            files |= {f"{folder}/{name}": content for name, content in own_files.items()}
        head_start = len(listed) - (len(parts.chain.layers) + 1 if parts.has_linear_head else 0)
        names = [f"{HEAD_PREFIX if index >= head_start else ''}{index}" for index in range(len(listed))]
        # The classes have moved since, but every release knows these paths.
        files[MODULES] = [
            {"idx": index, "name": names[index], "path": folder, "type": f"sentence_transformers.models.{kind}"}
            for index, (kind, folder) in enumerate(listed)
        ]
        # Not in config.json, where they would seem to name the outputs of the random head that `pipeline` adds.
        files |= {LABELS: labels} if (labels := parts.labels()) else {}
        length = self._parts.tokenizer.max_length
        files["sentence_bert_config.json"] = {"max_seq_length": length, "do_lower_case": False}
        return files

    def _modules(self) -> Iterator[_Module]:
        parts, chain = self._parts, self._parts.chain
        for module in [Pooling((chain.pooling,))] if chain.pooling else parts.description.modules:
            if isinstance(module, Pooling):
                yield _pooling(module, parts.architecture.width)
            elif isinstance(module, sentence_modules.Dense):
                names = {"weight": "kernel"} | ({"bias": "bias"} if module.bias else {})
                tensors = {theirs: parts.tensor(f"{module.name}/{ours}") for theirs, ours in names.items()}
                yield _dense(tensors, module.activation)
            else:
                yield "Normalize", {}
        for layer in chain.layers:
            yield _dense(parts.linear(layer), parts.activation(layer))
        if parts.has_linear_head:
            yield _dense(parts.linear(chain.head), "linear")

    def notes(self) -> list[str]:
        """How the run's own answers follow from what `encode` gives."""
        parts, head = self._parts, self._parts.chain.head
        if labels := parts.labels():
            gives = "answers" if labels["problem_type"] == "regression" else f"logits of id2label in {LABELS}"
            return [
                f"Its last Dense module is model.{head}, so `encode` gives the {gives}.",
                "It is not for transformers' pipeline, whose classifiers read only the first token.",
                *parts.notes_on_labels(),
            ]
        if not isinstance(component := parts.model.config.model[head].create(), CosineSimilarity):
            return []
        unrelated, alike = component.range or parts.model.answer_field(head).range or (0, 1)
        weights = {name: (alike - unrelated) * float(value) for name, value in parts.weights(head).items()}
        formula = f"{weights['scale']:.6g} * cosine + {unrelated + weights['bias']:.6g}"
        return [f"It gives vectors, and has no place for model.{head}, whose score is {formula}"]

    def export(self) -> Export:
        parts = self._parts
        config = parts.config(f"{CLASS_NAMES[parts.architecture.family].stem}Model")
        files = {CONFIG: config, WEIGHTS: parts.encoder_tensors(), **self.module_files()}
        return Export("a sentence-transformers model", files, USAGE, self.notes())


USAGE = [
    "from sentence_transformers import SentenceTransformer",
    'print(SentenceTransformer(folder).encode(["some text"]))',
]


def _pooling(module: Pooling, width: int) -> _Module:
    # Every release reads the switches, but they cannot give another order.
    switches = {f"pooling_mode_{switch}": mode in module.modes for switch, mode in POOLING_SWITCHES.items()}
    is_in_order = list(module.modes) == [mode for mode in POOLING_SWITCHES.values() if mode in module.modes]
    modes = switches if is_in_order else {"pooling_mode": module.modes}
    return "Pooling", {CONFIG: {"word_embedding_dimension": width, **modes}}


def _dense(tensors: Tensors, activation: Activation) -> _Module:
    outputs, inputs = tensors["weight"].shape
    config = {
        "in_features": inputs,
        "out_features": outputs,
        "bias": "bias" in tensors,
        "activation_function": f"torch.nn.modules.{_ACTIVATIONS[activation]}",
    }
    return "Dense", {CONFIG: config, WEIGHTS: prefixed("linear", tensors)}
