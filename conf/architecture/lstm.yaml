# @package _global_
# The LSTM of language_model.
data:
  fields:
    text:
      window: 48
      vocab: {min_count: 2, max_size: 30000}
model:
  source_embedding:
    _target_: expframe.components.Embedding
    inputs: {ids: data.text}
    init: {vectors: "demo:translation/vectors.bin"}
  encoder:
    _target_: expframe.components.RNN
    inputs: {x: source_embedding}
    units: 256
    layers: 2
    dropout: 0.25
  language_model:
    _target_: expframe.components.LanguageModel
    inputs: {x: encoder, target: data.text}
    dropout: 0.25
optimizer:
  lr: 0.004
  clip_norm: 1.0
  plateau: {patience: 1}
train:
  batch_size: 16
  epochs: 10
