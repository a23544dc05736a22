"""A chain as transformers' `...ForSequenceClassification`, which reads the first token through one dense layer."""

from typing import Any, NamedTuple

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


def is_sequence_classifier(parts: Parts) -> bool:
    return parts.has_linear_head and parts.chain.pooling == "cls"


class SequenceClassifier:
    """The head of such a chain, which must have the shape of its family's."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self.names = parts, CLASS_NAMES[parts.architecture.family]
        self.class_name = f"{self.names.stem}ForSequenceClassification"
        self.settings = _SETTINGS_WITH_NORM if parts.architecture.classifier_norm else {}
        """What its config needs, besides the labels."""
        chain = parts.chain
        if len(chain.layers) != 1 or not self._is_pre_classifier(chain.layers[0]):
            raise UserError(
                f"{self.class_name} has exactly one PreClassifier between {chain.encoder}.first and its head, and this "
                f"model has {' and '.join(f'model.{layer}' for layer in chain.layers) or 'nothing'} there. Train with "
                f"that, as +experiment=classify_hf does, or on {chain.encoder}.pooled for a sentence-transformers "
                f"folder. {SAVED_MODEL_ADVICE}"
            )

    def _is_pre_classifier(self, layer: str) -> bool:
        architecture, component = self._parts.architecture, self._parts.model.config.model[layer].create()
        if not isinstance(component, Dense):
            return True
        is_alike = (component.units, component.activation) == (architecture.width, architecture.classifier_activation)
        return is_alike and not architecture.classifier_norm

    def head_tensors(self) -> Tensors:
        parts, (layer,) = self._parts, self._parts.chain.layers
        norm = {"weight": "norm/gain", "bias": "norm/bias"}
        weights = parts.weights(layer)
        return {
            **prefixed(self.names.dense, parts.linear(layer)),
            **prefixed(_NORM, {theirs: weights[ours] for theirs, ours in norm.items() if ours in weights}),
            **prefixed(self.names.output, parts.linear(parts.chain.head)),
        }

    def config(self) -> dict[str, Any]:
        return self._parts.config(self.class_name) | self._parts.labels() | self.settings

    def export(self) -> Export:
        parts = self._parts
        tensors = prefixed(self.names.encoder, parts.encoder_tensors()) | self.head_tensors()
        example = '{"text": "some text", "text_pair": "another"}' if parts.tokenizer.paired else '"some text"'
        usage = [
            "from transformers import pipeline",
            'classify = pipeline("text-classification", folder, truncation=True)',
            f"print(classify({example}))",
        ]
        files = {CONFIG: self.config(), WEIGHTS: tensors, **parts.tokenizer_files()}
        return Export(f"transformers' {self.class_name}", files, usage)
