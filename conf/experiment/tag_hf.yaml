# @package _global_
# Tagging from a Hugging Face encoder. It runs on a synthetic corpus until data.train.path names yours.
defaults:
  - /tuning: full
  - _self_
  - optional /tuning/many_answers: ${tuning}

data:
  fields:
    text:
      tokenizer: {pretrained: "${model.encoder.path}"}
    tags: {kind: tags, answer: true}
  train: {path: "demo:chunking/train.conll"}
  dev: {path: "demo:chunking/dev.conll"}
  test: {path: "demo:chunking/test.conll"}
  max_length: 5000
model:
  encoder:
    _target_: expframe.components.PretrainedEncoder
    path: hf:sentence-transformers/all-MiniLM-L6-v2
    inputs: {ids: data.text}
  dropout:
    _target_: expframe.components.Dropout
    inputs: {x: encoder.words}
    rate: 0.1
  tagger:
    _target_: expframe.components.Classifier
    inputs: {x: dropout, target: data.tags}
    lr_scale: 10
optimizer:
  schedule: {warmup_steps: 30, decay: inverse_sqrt, start: 50}
train:
  batch_size: 32
  monitor: span_f1
metrics:
  span_f1: {_target_: expframe.metrics.SpanF1}
  accuracy: {_target_: expframe.metrics.Accuracy}
