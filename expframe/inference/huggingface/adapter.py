"""A chain as a PEFT adapter: the encoder's LoRA factors and the trained head, without the base model's weights."""

from typing import Any

from expframe.config.model import LORA_A, LORA_B, adapted_matrix
from expframe.core import UserError, listing
from expframe.huggingface.model_files import CONFIG
from expframe.inference.huggingface.classifier import TransformersClassifier
from expframe.inference.huggingface.parts import Export, Parts, Tensors, prefixed
from expframe.inference.huggingface.sentence_model import USAGE, SentenceModel
from expframe.runs import Manifest
from expframe.sources.huggingface import KIND, RETRAINED

_WHOLE_MODEL_ADVICE = "format=hf writes the whole model."


class Adapter:
    """The encoder's adapters. They mean something only on the very weights that they were trained on."""

    def __init__(self, parts: Parts, manifest: Manifest) -> None:
        self._parts, encoder, origin = parts, parts.chain.encoder, parts.description.origin
        self._base = origin.location.removeprefix("hf:")
        if (lora := parts.model.config.model[encoder].lora) is None:
            raise UserError(
                f"model.{encoder} was trained without LoRA, so it has no adapter. Train it with tuning=lora, or with "
                f"model.{encoder}.lora.rank=8. {_WHOLE_MODEL_ADVICE}"
            )
        self._lora = lora
        records = [record for record in manifest.sources.get(encoder, []) if record.get("kind") == KIND]
        loaded = {name for record in records if not record.get(RETRAINED) for name in record["variables"]}
        specs = (variable.spec for variable in parts.model.variables_of(encoder))
        if not all(spec.is_adapter or spec.name in loaded for spec in specs):
            raise UserError(
                f"an adapter needs the weights of {self._base} under it, and model.{encoder} began from others, "
                f"through `init`, `from_run` or `fork_from`. {_WHOLE_MODEL_ADVICE} For an adapter, export the earlier "
                f"run with format=hf, and train with that folder as model.{encoder}.path."
            )

    def with_classifier(self, classifier: TransformersClassifier) -> Export:
        parts, head = self._parts, classifier.head_tensors()
        # The outermost modules that are wholly the head's. BERT's pooler is inside its encoder.
        saved = sorted({name.removeprefix(f"{classifier.names.encoder}.").partition(".")[0] for name in head})
        files = self._files(
            f"{classifier.names.encoder}.", head, {"task_type": classifier.peft_task, "modules_to_save": saved}
        )
        # PEFT builds the base model from that model's own config, which knows nothing of this head.
        arguments: dict[str, Any] = {"problem_type": parts.labels()["problem_type"], **classifier.settings}
        if {parts.source_config.get(key) for key in ("dtype", "torch_dtype")} - {None, "float32"}:
            arguments["dtype"] = "float32"
        if "id2label" in parts.source_config:
            arguments["ignore_mismatched_sizes"] = True
        usage = [
            f"from peft import AutoPeftModelFor{classifier.task}",
            "from transformers import AutoConfig, AutoTokenizer",
            "labels = AutoConfig.from_pretrained(folder).id2label",
            f"model = AutoPeftModelFor{classifier.task}.from_pretrained(",
            f"    folder, id2label=labels, {', '.join(f'{key}={value!r}' for key, value in arguments.items())}",
            ")",
            "tokenizer = AutoTokenizer.from_pretrained(folder)",
        ]
        files |= {CONFIG: classifier.config(), **parts.tokenizer_files()}
        notes = (
            [f"Load it with {listing(classifier.settings)} as below, or it gives other scores."]
            if classifier.settings
            else []
        )
        return Export(f"a PEFT adapter of {self._base}", files, usage, notes + parts.notes_on_labels())

    def with_modules(self, model: SentenceModel) -> Export:
        """sentence-transformers applies the adapter and then the modules. PEFT alone gives the tokens' vectors."""
        # It has no config.json, which would make transformers look for the base model's weights in this folder.
        files = self._files("", {}, {"task_type": "FEATURE_EXTRACTION", "modules_to_save": None}) | model.module_files()
        title = f"a PEFT adapter of {self._base}, with sentence-transformers' modules"
        return Export(title, files, USAGE, model.notes())

    def _files(self, prefix: str, head: Tensors, task: dict[str, Any]) -> dict[str, Any]:
        """`prefix` is what the task's class puts before the encoder's names."""
        parts, lora = self._parts, self._lora
        factors, tensors = parts.weights(parts.chain.encoder, adapters=True), dict(head)
        matrices = dict.fromkeys(filter(None, map(adapted_matrix, factors)))
        modules = {matrix: parts.description.tensor_name(matrix).removesuffix(".weight") for matrix in matrices}
        for matrix, module in modules.items():
            name = "lora_embedding_{}" if parts.is_table(matrix) else "lora_{}.weight"
            a, b = factors[matrix + LORA_A], factors[matrix + LORA_B]
            tensors |= prefixed(prefix + module, {name.format("A"): a.T, name.format("B"): b.T})
        config = {
            "peft_type": "LORA",
            "base_model_name_or_path": self._base,
            "revision": parts.description.origin.commit,
            "r": lora.rank,
            "lora_alpha": lora.alpha,
            "lora_dropout": lora.dropout,
            "target_modules": list(modules.values()),
            "bias": "none",
            "fan_in_fan_out": False,
            "use_rslora": False,
            "inference_mode": True,
        }
        return {
            "adapter_config.json": config | task,
            "adapter_model.safetensors": prefixed("base_model.model", tensors),
        }
