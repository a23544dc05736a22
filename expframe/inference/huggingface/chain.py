"""Finds the part of a model that Hugging Face's libraries can hold: one encoder, a pooling, dense layers and a head."""

from dataclasses import dataclass, replace
from typing import cast

from expframe.components import (
    Classifier,
    CosineSimilarity,
    Dense,
    Dropout,
    InBatchNegatives,
    Pool,
    PreClassifier,
    PretrainedEncoder,
    Regressor,
)
from expframe.contract import Loss
from expframe.core import UserError, listing, warn
from expframe.data.fields import token_fields
from expframe.graph import Model
from expframe.graph.wiring import DATA, Wire
from expframe.huggingface.sentence_modules import PoolingMode
from expframe.huggingface.tokenizer import ModelTokenizer
from expframe.inference.predictor import Heads

SAVED_MODEL_ADVICE = "format=saved_model holds any model."

# The ports at which each head takes a text's vector.
_VECTOR_PORTS = {
    Classifier: ("x",),
    Regressor: ("x",),
    CosineSimilarity: ("x", "other"),
    InBatchNegatives: ("x", "other"),
}
_POOLING_MODES: dict[str, PoolingMode] = {"mean": "mean", "max": "max", "first": "cls", "last": "lasttoken"}


@dataclass(frozen=True)
class Chain:
    """The components from a text to a head. One that is `same_as` another goes by the name of that other."""

    field: str
    encoder: str
    pooling: PoolingMode | None
    """None is the encoder's output `pooled`, which its own modules compute."""
    layers: tuple[str, ...]
    """The `Dense` and `PreClassifier` components, in order."""
    head: str
    tags_words: bool = False
    """Whether the head reads the encoder's `words`, with no pooling."""

    @classmethod
    def find(cls, model: Model) -> "Chain":
        if not any(component.cls is PretrainedEncoder for component in model.config.model.values()):
            raise UserError(f"this model does not start from a Hugging Face model. {SAVED_MODEL_ADVICE}")
        head = _choose_head(model)
        if (ports := _VECTOR_PORTS.get(kind := model.config.model[head].cls)) is None:
            raise UserError(
                f"model.{head} is a {kind.__name__}, and the heads that Hugging Face's formats can hold are "
                f"{listing(known.__name__ for known in _VECTOR_PORTS)}. {SAVED_MODEL_ADVICE}"
            )
        first, *others = (_trace(model, model.wires[head][port], head) for port in ports)
        if any(replace(other, field=first.field) != first for other in others):
            raise UserError(
                f"model.{head} compares the vectors of two different models, and a sentence-transformers folder holds "
                f"one. Train with `same_as` on each component of the second text. {SAVED_MODEL_ADVICE}"
            )
        for other in others:
            if tokenizer_of(model, other.field).model != tokenizer_of(model, first.field).model:
                warn(f"the folder holds only the tokenizer of field {first.field}, and that of {other.field} differs.")
        return first


def tokenizer_of(model: Model, field: str) -> ModelTokenizer:
    """Of a field that an encoder reads, which has checked that it is a pretrained one."""
    return cast(ModelTokenizer, token_fields(model.fields)[field].vocabulary.subwords)


def _choose_head(model: Model) -> str:
    """The one that predicts. Where none does, as with in-batch negatives, the first that gives a loss."""
    heads = Heads(model, model.config.decode)
    return heads.choose() if heads.predictions else next(iter(model.evaluation.of_kind(Loss)))


def _trace(model: Model, wire: Wire, head: str) -> Chain:
    """Follows a head's input back to the field that the encoder reads."""
    layers: list[str] = []
    pooling: PoolingMode | None = None
    while (component := model.config.model.get(wire.source)) and component.cls is not PretrainedEncoder:
        if component.cls in (Dense, PreClassifier) and pooling is None:
            layers.insert(0, component.same_as or wire.source)
        elif component.cls is Pool and (kind := cast(Pool, component.create()).kind) in _POOLING_MODES:
            pooling = _POOLING_MODES[kind]
        elif component.cls is not Dropout:
            raise UserError(
                f"Hugging Face's formats have no place for model.{wire.source}, a {component.cls.__name__}. After the "
                f"encoder they hold one Pool of kind {listing(_POOLING_MODES)}, and then only Dense, PreClassifier "
                f"and Dropout. Train a model without it. {SAVED_MODEL_ADVICE}"
            )
        wire = model.wires[wire.source]["x"]
    if component is None or (ids := model.wires[wire.source]["ids"]).source != DATA:
        raise UserError(f"model.{head} must read a PretrainedEncoder that reads a field. {SAVED_MODEL_ADVICE}")
    if (tags_words := wire.output == "words") and pooling:
        raise UserError(f"model.{head} pools words, and Hugging Face's formats pool subwords. {SAVED_MODEL_ADVICE}")
    if wire.output == "first":
        pooling = "cls"
    elif wire.output not in ("pooled", "words") and pooling is None:
        raise UserError(
            f"model.{head} reads a vector for each subword, and this format holds a model of whole texts or of words. "
            f"{SAVED_MODEL_ADVICE}"
        )
    return Chain(ids.output, component.same_as or wire.source, pooling, tuple(layers), head, tags_words)
