# @package _global_
# The Transformer of language_model.
data:
  fields:
    text:
      window: 128
      vocab: {min_count: 2, max_size: 30000}
model:
  source_embedding:
    _target_: expframe.components.Embedding
    inputs: {ids: data.text}
    init: {vectors: "demo:translation/vectors.bin"}
  encoder:
    _target_: expframe.components.TransformerEncoder
    inputs: {x: source_embedding}
    causal: true
    units: 192
    layers: 3
    inner_units: 512
  language_model:
    _target_: expframe.components.LanguageModel
    inputs: {x: encoder, target: data.text}
    dropout: 0.1
optimizer:
  lr: 0.002
  beta2: 0.98
  clip_norm: 1.0
  schedule: {warmup_steps: 100}
  plateau: {patience: 1}
train:
  batch_size: 8
  epochs: 10
