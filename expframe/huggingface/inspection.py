"""Describes a Hugging Face model, with the command or the YAML that uses it."""

import json
import math

from expframe.config.overrides import assignment
from expframe.core import UserError, shell_word
from expframe.files.locations import parse_location
from expframe.huggingface.description import Description, EncoderDescription, GeneratorDescription
from expframe.huggingface.generators import GENERATORS
from expframe.huggingface.model_files import CONFIG, ModelFiles
from expframe.huggingface.tokenizer import ModelTokenizer, model_type

_YAML = """\
data:
  fields:
    text: {{tokenizer: {{pretrained: "${{model.encoder.path}}"}}}}
    label: {{kind: label, answer: true}}
model:
  encoder:
    _target_: expframe.components.PretrainedEncoder
    path: {path}
    inputs: {{ids: data.text}}
  pre_classifier:
    _target_: expframe.components.PreClassifier
    inputs: {{x: encoder.first}}
  classifier:
    _target_: expframe.components.Classifier
    inputs: {{x: pre_classifier, target: data.label}}
optimizer: {{lr: 0.00005}}"""


def is_huggingface_model(location: str) -> bool:
    parsed = parse_location(location)
    return not parsed.member and (bool(parsed.model) or (parsed.path / CONFIG).is_file())


def describe(location: str) -> str:
    try:
        files = ModelFiles(location)
        writes_text = model_type(files) in GENERATORS
        description = GeneratorDescription.of(files) if writes_text else EncoderDescription.of(files)
        tokenizer = ModelTokenizer.load(files.origin.pinned, None, lowercase=False)
        tensors = description.open_tensors(files)
    except UserError as error:
        # Its token table may still serve as word vectors.
        return f"It cannot be a pretrained component: {error}"
    parameters = sum(math.prod(tensor.shape) for tensor in tensors.values())
    dtypes = " and ".join(sorted({tensor.dtype for tensor in tensors.values()}))
    component, usage = _usage(description)
    lines = [
        f"As a {component}:",
        f"  model      {description}".replace("\n", "\n" + " " * 13),
        f"  weights    {parameters:,} in {len(tensors)} tensors of {dtypes}",
        f"  tokenizer  {len(tokenizer.tokens):,} tokens; texts are cut to {tokenizer.max_length:,}",
    ]
    return "\n".join([*lines, *usage])


def _usage(description: Description) -> tuple[str, list[str]]:
    """The component that loads a model, and the lines that say how to train it."""
    path = description.origin.pinned

    def command(experiment: str, component: str) -> str:
        return (
            f"  python -m expframe +experiment={experiment} {shell_word(assignment(f'model.{component}.path', path))}"
        )

    if not isinstance(description, GeneratorDescription):
        own = "Or paste this into an experiment of your own:", _YAML.format(path=json.dumps(path, ensure_ascii=False))
        return "PretrainedEncoder", ["To train a classifier on it:", command("classify_hf", "encoder"), *own]
    if description.generator.encoder:
        return "PretrainedSeq2Seq", ["To fine-tune it:", command("seq2seq_hf", "translator")]
    return "PretrainedLanguageModel", [
        "To fine-tune it:",
        command("language_model architecture=gpt2", "language_model"),
    ]
