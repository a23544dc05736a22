# @package _global_
# Text classification from a Hugging Face encoder. It runs on a synthetic corpus until data.train.path names yours.
defaults:
  - /tuning: full
  - _self_
  - optional /tuning/classify: ${tuning}

data:
  fields:
    text:
      tokenizer: {pretrained: "${model.encoder.path}"}
    label: {kind: label, answer: true}
  train: {path: "demo:topics/train.txt"}
  dev: {path: "demo:topics/dev.txt"}
  test: {path: "demo:topics/test.txt"}
model:
  encoder:
    _target_: expframe.components.PretrainedEncoder
    path: hf:sentence-transformers/all-MiniLM-L6-v2
    inputs: {ids: data.text}
  pre_classifier:
    _target_: expframe.components.PreClassifier
    inputs: {x: encoder.first}
  classifier:
    _target_: expframe.components.Classifier
    inputs: {x: pre_classifier, target: data.label}
    label_smoothing: 0.1
optimizer:
  schedule: {warmup_steps: 30}
train:
  batch_size: 32
  monitor: accuracy
metrics:
  accuracy: {_target_: expframe.metrics.Accuracy}
  f1: {_target_: expframe.metrics.F1}
