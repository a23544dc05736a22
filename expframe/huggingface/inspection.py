"""Describes a Hugging Face model as an encoder, with the YAML that uses it."""

import json
import math
import shlex

from expframe.config.overrides import assignment
from expframe.core import UserError
from expframe.files.locations import parse_location
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.model_files import CONFIG, ModelFiles
from expframe.huggingface.tokenizer import ModelTokenizer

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
        description = EncoderDescription.of(files)
        tokenizer = ModelTokenizer.load(files.origin.pinned, None, lowercase=False)
        tensors = description.open_tensors(files)
    except UserError as error:
        # Its token table may still serve as word vectors.
        return f"It cannot be a PretrainedEncoder: {error}"
    path, parameters = files.origin.pinned, sum(math.prod(tensor.shape) for tensor in tensors.values())
    dtypes = " and ".join(sorted({tensor.dtype for tensor in tensors.values()}))
    lines = [
        "As a PretrainedEncoder:",
        f"  model      {description}",
        f"  weights    {parameters:,} in {len(tensors)} tensors of {dtypes}",
        f"  tokenizer  {len(tokenizer.tokens):,} tokens; texts are cut to {tokenizer.max_length:,}",
        "To train a classifier on it:",
        f"  python -m expframe +experiment=classify_hf {shlex.quote(assignment('model.encoder.path', path))}",
        "Or paste this into an experiment of your own:",
        _YAML.format(path=json.dumps(path, ensure_ascii=False)),
    ]
    return "\n".join(lines)
