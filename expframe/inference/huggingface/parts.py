"""The weights and the files of a pretrained model, under Hugging Face's names. Each format chooses among them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from expframe.components import Classifier, Dense, Regressor
from expframe.contract import Prediction
from expframe.core import v1
from expframe.graph import Model
from expframe.huggingface.architecture import Activation
from expframe.huggingface.description import Description, EncoderDescription
from expframe.huggingface.model_files import CONFIG
from expframe.huggingface.tokenizer import TOKENIZER
from expframe.inference.huggingface.chain import Chain, tokenizer_of

Tensors = dict[str, np.ndarray]

# These keys of a source's config describe its own head, tokenizer and files, and none of those is exported.
_STALE_KEYS = (
    *("architectures", "id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task"),
    *("sentence_transformers", "sbert_ce_default_activation_function", "tokenizer_class"),
    *("_name_or_path", "transformers_weights", "dtype", "torch_dtype"),
)
_SPECIAL_TOKEN_KEYS = {"pad": "pad_token", "unk": "unk_token", "bos": "cls_token", "eos": "sep_token"}


@dataclass(frozen=True)
class Export:
    """The content of an exported folder, and what its user is told."""

    title: str
    files: dict[str, Any]
    """By path: the tensors of a .safetensors file, bytes, or else what JSON can hold."""
    usage: list[str]
    """Lines of Python that load it, given its path in the variable `folder`."""
    notes: list[str] = field(default_factory=list)


class Pretrained:
    """Reads a pretrained component's weights from a restored session, and its files from the run's `components`."""

    description: Description

    def __init__(self, model: Model, component: str, field: str, session: v1.Session, components: Path) -> None:
        """`field` is the text whose tokenizer goes with it."""
        self.model, self.component, self._session, self.folder = model, component, session, components / component
        self.description = cast(Any, model.config.model[component].cls).description_class.read(self.folder)
        self.tokenizer = tokenizer_of(model, field)

    def weights(self, component: str, adapters: bool = False) -> Tensors:
        """A component's variables by their own names: those with LoRA merged, or else just the adapters."""
        variables = (each for each in self.model.variables_of(component) if each.spec.is_adapter == adapters)
        return {variable.spec.local_name: variable.read(self._session) for variable in variables}

    def is_table(self, variable: str) -> bool:
        return self.model.variables[f"{self.component}/{variable}"].spec.is_table

    def tensors(self, without: tuple[str, ...] = ()) -> Tensors:
        """Its weights as its class without a head names them, except for variables whose names begin so."""
        specs = (variable.spec for variable in self.model.variables_of(self.component))
        names = (spec.local_name for spec in specs if not spec.is_adapter and not spec.local_name.startswith(without))
        return {self.description.tensor_name(name): self.tensor(name) for name in names}

    def tensor(self, variable: str) -> np.ndarray:
        values = self.model.variables[f"{self.component}/{variable}"].read(self._session)
        return values.T if self.description.is_transposed(variable) else values

    @cached_property
    def source_config(self) -> dict[str, Any]:
        return json.loads((self.folder / CONFIG).read_bytes())

    def config(self, architecture: str) -> dict[str, Any]:
        """The content of config.json for this class of transformers."""
        kept = {key: value for key, value in self.source_config.items() if key not in _STALE_KEYS}
        # transformers renamed the key in 4.56.
        return kept | {"architectures": [architecture], "dtype": "float32", "torch_dtype": "float32"}

    def tokenizer_files_with(self, specials: dict[str, str], inputs: Sequence[str] = ()) -> dict[str, Any]:
        """The field's tokenizer, which has the run's length and `lowercase` built in."""
        settings = {
            # This class takes tokenizer.json as it is. A family's own class would rebuild it from settings.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": self.tokenizer.max_length,
            "model_input_names": ["input_ids", *inputs, "attention_mask"],
        }
        return {TOKENIZER: self.tokenizer.model, "tokenizer_config.json": settings | specials}


class Parts(Pretrained):
    """An encoder, and the rest of its chain."""

    description: EncoderDescription

    def __init__(self, model: Model, chain: Chain, session: v1.Session, components: Path) -> None:
        super().__init__(model, chain.encoder, chain.field, session, components)
        self.chain, self.architecture = chain, self.description.architecture

    def encoder_tensors(self) -> Tensors:
        """Those of the Transformer alone."""
        return self.tensors(tuple(f"{module.name}/" for module in self.description.dense_modules))

    def linear(self, component: str) -> Tensors:
        """A dense layer's or a head's `weight` [outputs, inputs] and `bias`."""
        weights, has_rows_of_classes = self.weights(component), self.class_of(component) is Classifier
        return {"weight": weights["kernel"] if has_rows_of_classes else weights["kernel"].T, "bias": weights["bias"]}

    def activation(self, layer: str) -> Activation:
        component = self.model.config.model[layer].create()
        return component.activation if isinstance(component, Dense) else self.architecture.classifier_activation

    def class_of(self, component: str) -> type:
        return self.model.config.model[component].cls

    @property
    def has_linear_head(self) -> bool:
        """Whether the head is one more dense layer. The others compare two texts' vectors."""
        return self.class_of(self.chain.head) in (Classifier, Regressor)

    def labels(self) -> dict[str, Any]:
        """The keys of config.json that name the head's outputs."""
        if not self.has_linear_head:
            return {}
        answer = self.model.answer_field(self.chain.head)
        if answer.vocabulary is not None:
            problem = "multi_label_classification" if answer.is_label_set else "single_label_classification"
            names = list(answer.vocabulary.tokens)
        else:
            size = int(np.prod(cast(tuple[int, ...], answer.shape)))
            problem, names = "regression", [f"{answer.name}_{at}" for at in range(size)] if size > 1 else [answer.name]
        label2id = {name: row for row, name in enumerate(names)}
        return {"id2label": dict(enumerate(names)), "label2id": label2id, "problem_type": problem}

    def notes_on_labels(self) -> list[str]:
        """These formats have no place for a threshold."""
        prediction = self.model.paths["predict"].of_kind(Prediction).get(self.chain.head)
        if not (prediction and prediction.threshold):
            return []
        threshold = self._session.run(prediction.threshold.value)
        return [
            f"The run predicts each label whose probability, the sigmoid of its logit, is at least {threshold:.4g}."
        ]

    def tokenizer_files(self) -> dict[str, Any]:
        specials = {_SPECIAL_TOKEN_KEYS[role]: token for role, token in self.tokenizer.specials.items()}
        return self.tokenizer_files_with(specials, ["token_type_ids"] if self.architecture.types > 1 else [])


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}
