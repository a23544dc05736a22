# @package _global_
# Tagging from word vectors: a BiLSTM over words and their spelling, and a CRF. It runs on a synthetic corpus until
# data.train.path names yours.
data:
  fields:
    text:
      tokenizer: any_case
      # Words that occur once and have no vector become the unknown token, so that the model learns to handle it.
      vocab: {min_count: 2, from_vectors: auto}
    tags: {kind: tags, answer: true}
  train: {path: "demo:chunking/train.conll"}
  dev: {path: "demo:chunking/dev.conll"}
  test: {path: "demo:chunking/test.conll"}
  max_length: 5000
model:
  source_embedding:
    _target_: expframe.components.Embedding
    inputs: {ids: data.text}
    init: {vectors: "demo:chunking/vectors.bin"}
  characters:
    _target_: expframe.components.CharacterEncoder
    inputs: {words: data.text}
  words:
    _target_: expframe.components.Concat
    inputs: {vector: source_embedding, spelling: characters}
  encoder:
    _target_: expframe.components.RNN
    inputs: {x: words}
    units: 128
    layers: 2
    bidirectional: true
    dropout: 0.35
  dropout:
    _target_: expframe.components.Dropout
    inputs: {x: encoder}
    rate: 0.35
  tagger:
    _target_: expframe.components.CRF
    inputs: {x: dropout, target: data.tags}
optimizer:
  lr: 0.004
  plateau: {patience: 1}
train:
  batch_size: 32
  epochs: 30
  patience: 4
  monitor: span_f1
metrics:
  span_f1: {_target_: expframe.metrics.SpanF1}
  accuracy: {_target_: expframe.metrics.Accuracy}
