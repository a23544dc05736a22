"""A PEFT adapter: a pretrained model's LoRA factors and any trained head, without the base model's weights."""

from typing import Any

from expframe.config.model import LORA_A, LORA_B, adapted_matrix
from expframe.core import UserError, listing
from expframe.huggingface.model_files import CONFIG
from expframe.inference.huggingface.classifier import TransformersClassifier
from expframe.inference.huggingface.generator import TransformersGenerator
from expframe.inference.huggingface.parts import Export, Pretrained, Tensors, prefixed
from expframe.inference.huggingface.sentence_model import USAGE, SentenceModel
from expframe.runs import Manifest
from expframe.sources.huggingface import KIND, RETRAINED

_WHOLE_MODEL_ADVICE = "format=hf writes the whole model."


class Adapter:
    """A pretrained model's adapters. They mean something only on the very weights that they were trained on."""

    def __init__(self, parts: Pretrained, manifest: Manifest) -> None:
        self._parts, name, origin = parts, parts.component, parts.description.origin
        self._base = origin.location.removeprefix("hf:")
        if (lora := parts.model.config.model[name].lora) is None:
            raise UserError(
                f"model.{name} was trained without LoRA, so it has no adapter. Train it with tuning=lora, or with "
                f"model.{name}.lora.rank=8. {_WHOLE_MODEL_ADVICE}"
            )
        self._lora = lora
        records = [record for record in manifest.sources.get(name, []) if record.get("kind") == KIND]
        loaded = {variable for record in records if not record.get(RETRAINED) for variable in record["variables"]}
        specs = (variable.spec for variable in parts.model.variables_of(name))
        if not all(spec.is_adapter or spec.name in loaded for spec in specs):
            raise UserError(
                f"an adapter needs the weights of {self._base} under it, and model.{name} began from others, "
                f"through `init`, `from_run` or `fork_from`. {_WHOLE_MODEL_ADVICE} For an adapter, export the earlier "
                f"run with format=hf, and train with that folder as model.{name}.path."
            )

    def with_classifier(self, classifier: TransformersClassifier) -> Export:
        parts, head = classifier.parts, classifier.head_tensors()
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

    def with_generator(self, model: TransformersGenerator) -> Export:
        family, adapted = model.description.family, self._parts.weights(model.component, adapters=True)
        if table := next((name for name in map(adapted_matrix, adapted) if name in ("table", "output_table")), None):
            raise UserError(
                f"model.{model.component}.lora adapts {table}, which PEFT cannot do in the same way. "
                + _WHOLE_MODEL_ADVICE
            )
        task = {"task_type": model.peft_task, "fan_in_fan_out": not family.transposes}
        files = self._files(family.prefix, {}, task) | model.tokenizer_files() | model.generation_files()
        usage = [
            f"from peft import AutoPeftModelFor{model.task}",
            "from transformers import AutoTokenizer, GenerationConfig",
            f"model = AutoPeftModelFor{model.task}.from_pretrained(folder)",
            *model.usage(is_adapter=True),
        ]
        return Export(f"a PEFT adapter of {self._base}", files, usage, model.notes())

    def _files(self, prefix: str, head: Tensors, task: dict[str, Any]) -> dict[str, Any]:
        """`prefix` is what the task's class puts before the pretrained model's names."""
        parts, lora = self._parts, self._lora
        factors, tensors = parts.weights(parts.component, adapters=True), dict(head)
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
