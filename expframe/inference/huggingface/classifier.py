"""A chain as transformers' `...ForSequenceClassification` or `...ForTokenClassification`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from expframe.components import Dense
from expframe.core import UserError
from expframe.huggingface.model_files import CONFIG
from expframe.huggingface.tensors import WEIGHTS
from expframe.inference.huggingface.chain import SAVED_MODEL_ADVICE
from expframe.inference.huggingface.parts import Export, Parts, Tensors, prefixed


class ClassNames(NamedTuple):
    """What transformers calls a family's classes, and the modules of its classifier."""

    stem: str
    encoder: str
    dense: str
    output: str = "classifier"


CLASS_NAMES = {
    "bert": ClassNames("Bert", "bert", "bert.pooler.dense"),
    "distilbert": ClassNames("DistilBert", "distilbert", "pre_classifier"),
    "roberta": ClassNames("Roberta", "roberta", "classifier.dense", "classifier.out_proj"),
    "xlm-roberta": ClassNames("XLMRoberta", "roberta", "classifier.dense", "classifier.out_proj"),
    "mpnet": ClassNames("MPNet", "mpnet", "classifier.dense", "classifier.out_proj"),
    "modernbert": ClassNames("ModernBert", "model", "head.dense"),
}
# Only ModernBERT's classifier has a norm, and settings for the rest. Its released configs say `mean`, and no bias.
_NORM = "head.norm"
_SETTINGS_WITH_NORM = {"classifier_pooling": "cls", "classifier_bias": True}


class TransformersClassifier(ABC):
    """The head of a chain, which must have the shape that transformers gives its family's."""

    task: ClassVar[str]
    """How the names of its classes end."""
    peft_task: ClassVar[str]

    def __init__(self, parts: Parts) -> None:
        self.parts, self.names = parts, CLASS_NAMES[parts.architecture.family]
        self.class_name = f"{self.names.stem}For{self.task}"
        self.settings: dict[str, Any] = {}
        """What its config needs, besides the labels."""

    @abstractmethod
    def head_tensors(self) -> Tensors: ...

    @abstractmethod
    def _usage(self) -> list[str]: ...

    def config(self) -> dict[str, Any]:
        return self.parts.config(self.class_name) | self.parts.labels() | self.settings

    def export(self) -> Export:
        parts = self.parts
        tensors = prefixed(self.names.encoder, parts.encoder_tensors()) | self.head_tensors()
        files = {CONFIG: self.config(), WEIGHTS: tensors, **parts.tokenizer_files()}
        usage = ["from transformers import pipeline", *self._usage()]
        return Export(f"transformers' {self.class_name}", files, usage, parts.notes_on_labels())


def classifier_of(parts: Parts) -> TransformersClassifier | None:
    """None for a chain that only sentence-transformers can hold."""
    if parts.chain.tags_words:
        return TokenClassifier(parts)
    return SequenceClassifier(parts) if parts.has_linear_head and parts.chain.pooling == "cls" else None


class TokenClassifier(TransformersClassifier):
    """It scores every subword with one linear layer. A word's tag is that of its first subword."""

    task, peft_task = "TokenClassification", "TOKEN_CLS"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        if parts.chain.layers or parts.architecture.classifier_norm:
            problem = "no layer, and this model has one" if parts.chain.layers else "a layer, and this model has none"
            raise UserError(f"between the encoder and the head, {self.class_name} has {problem}. {SAVED_MODEL_ADVICE}")

    def head_tensors(self) -> Tensors:
        return prefixed("classifier", self.parts.linear(self.parts.chain.head))

    def _usage(self) -> list[str]:
        return [
            'tag = pipeline("token-classification", folder, aggregation_strategy="first")',
            'print(tag("some text"))',
        ]


class SequenceClassifier(TransformersClassifier):
    """It reads the first token through one dense layer."""

    task, peft_task = "SequenceClassification", "SEQ_CLS"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.settings = _SETTINGS_WITH_NORM if parts.architecture.classifier_norm else {}
        chain = parts.chain
        if len(chain.layers) != 1 or not self._is_pre_classifier(chain.layers[0]):
            raise UserError(
                f"{self.class_name} has exactly one PreClassifier between {chain.encoder}.first and its head, and this "
                f"model has {' and '.join(f'model.{layer}' for layer in chain.layers) or 'nothing'} there. Train with "
                f"that, as +experiment=classify_hf does, or on {chain.encoder}.pooled for a sentence-transformers "
                f"folder. {SAVED_MODEL_ADVICE}"
            )

    def _is_pre_classifier(self, layer: str) -> bool:
        architecture, component = self.parts.architecture, self.parts.model.config.model[layer].create()
        if not isinstance(component, Dense):
            return True
        is_alike = (component.units, component.activation) == (architecture.width, architecture.classifier_activation)
        return is_alike and not architecture.classifier_norm

    def head_tensors(self) -> Tensors:
        parts, (layer,) = self.parts, self.parts.chain.layers
        norm = {"weight": "norm/gain", "bias": "norm/bias"}
        weights = parts.weights(layer)
        return {
            **prefixed(self.names.dense, parts.linear(layer)),
            **prefixed(_NORM, {theirs: weights[ours] for theirs, ours in norm.items() if ours in weights}),
            **prefixed(self.names.output, parts.linear(parts.chain.head)),
        }

    def _usage(self) -> list[str]:
        parts = self.parts
        example = '{"text": "some text", "text_pair": "another"}' if parts.tokenizer.paired else '"some text"'
        every_label = ", top_k=None" if parts.model.answer_field(parts.chain.head).is_label_set else ""
        return [
            f'classify = pipeline("text-classification", folder, truncation=True{every_label})',
            f"print(classify({example}))",
        ]
