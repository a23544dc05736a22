"""A pretrained model that writes text, as a folder for transformers."""

from pathlib import Path
from typing import Any, cast

from expframe.config.data import PretrainedTokenizerConfig
from expframe.core import v1
from expframe.data.fields import token_fields
from expframe.data.tokenizers.pretrained import PretrainedTokenizer
from expframe.graph import Model
from expframe.huggingface.description import GeneratorDescription
from expframe.huggingface.generation import GENERATION_CONFIG, SEARCH_KEYS
from expframe.huggingface.generators import OUTPUT_BIAS, OUTPUT_TABLE
from expframe.huggingface.model_files import CONFIG
from expframe.huggingface.tensors import WEIGHTS
from expframe.inference.huggingface.parts import Export, Pretrained
from expframe.inference.predictor import Heads
from expframe.sources.huggingface import HuggingFaceGenerator


def generator_head(model: Model) -> str | None:
    """The head that predicts, if that is a pretrained model."""
    if not any(issubclass(component.cls, HuggingFaceGenerator) for component in model.config.model.values()):
        return None
    head = Heads(model, model.config.decode).choose()
    return head if issubclass(model.config.model[head].cls, HuggingFaceGenerator) else None


class TransformersGenerator(Pretrained):
    description: GeneratorDescription

    def __init__(self, model: Model, head: str, session: v1.Session, components: Path) -> None:
        wires = model.wires[head]
        self._field = token_fields(model.fields)[wires["source" if "source" in wires else "text"].output]
        super().__init__(model, model.config.model[head].same_as or head, self._field.name, session, components)
        has_encoder = self.description.generator.encoder is not None
        self.task, self.peft_task = ("Seq2SeqLM", "SEQ_2_SEQ_LM") if has_encoder else ("CausalLM", "CAUSAL_LM")

    def export(self) -> Export:
        family = self.description.family
        tensors = {
            name if name in (OUTPUT_TABLE, OUTPUT_BIAS) else family.prefix + name: tensor
            for name, tensor in self.tensors().items()
        }
        config = {key: value for key, value in self.config(family.model_class).items() if key not in SEARCH_KEYS}
        files = {CONFIG: config, WEIGHTS: tensors, **self.tokenizer_files(), **self.generation_files()}
        usage = [
            f"from transformers import AutoModelFor{self.task}, AutoTokenizer",
            f"model = AutoModelFor{self.task}.from_pretrained(folder)",
            *self.usage(),
        ]
        return Export(f"transformers' {family.model_class}", files, usage, self.notes())

    def tokenizer_files(self) -> dict[str, Any]:
        if self.description.generator.family == "marian":  # One tokenizer.json cannot split two languages.
            kept = (self.folder / name for name in self.description.kept_files)
            return {path.name: path.read_bytes() for path in kept if path.is_file()}
        specials = self.tokenizer.specials | {"eos": self.tokenizer.tokens[self.description.generation.end]}
        return self.tokenizer_files_with({f"{role}_token": token for role, token in specials.items()})

    def generation_files(self) -> dict[str, Any]:
        settings = self.description.generation.as_config(self.model.config.decode)
        if self.description.generator.encoder is None:
            settings["bos_token_id"] = settings.pop("decoder_start_token_id")
        return {GENERATION_CONFIG: settings | {"pad_token_id": self._field.vocabulary.special("pad")}}

    def usage(self, is_adapter: bool = False) -> list[str]:
        """The lines that generate, once `model` is loaded. An adapter has its base's settings, unless given its own."""
        text = cast(PretrainedTokenizer, self._field.tokenizer).prefix + "Some text"
        text = self.tokenizer.specials["eos"] + text if self._field.config.window else text
        limit = "" if "max_new_tokens" in self.generation_files()[GENERATION_CONFIG] else ", max_new_tokens=40"
        settings = f", generation_config=GenerationConfig.from_pretrained(folder{limit})" if is_adapter else limit
        return [
            "tokenizer = AutoTokenizer.from_pretrained(folder)",
            f"ids = model.generate(**tokenizer({text!r}, return_tensors='pt'){settings})",
            "print(tokenizer.decode(ids[0], skip_special_tokens=True))",
        ]

    def notes(self) -> list[str]:
        config = self._field.config
        notes = [f"Begin each text with {config.prefix!r}, as the run does."] if config.prefix else []
        if self.description.generator.family == "marian":  # Its files cannot hold these.
            notes += ["Put each text in lower case, as the run does."] if config.lowercase else []
            if length := cast(PretrainedTokenizerConfig, config.tokenizer).max_length:
                notes.append(
                    f"Give the tokenizer truncation=True and max_length={length}, to cut texts as the run does."
                )
        return notes
