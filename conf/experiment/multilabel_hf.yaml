# @package _global_
# Any number of labels for each text, from a Hugging Face encoder. It runs on a synthetic corpus until data.train.path
# names yours.
defaults:
  - /tuning: full
  - _self_
  - optional /tuning/classify: ${tuning}
  - optional /tuning/many_answers: ${tuning}

data:
  fields:
    text:
      tokenizer: {pretrained: "${model.encoder.path}"}
    label: {kind: labels, answer: true}
  train: {path: "demo:mixed_topics/train.tsv"}
  dev: {path: "demo:mixed_topics/dev.tsv"}
  test: {path: "demo:mixed_topics/test.tsv"}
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
    lr_scale: 10
optimizer:
  schedule: {warmup_steps: 30, decay: inverse_sqrt, start: 200}
train:
  batch_size: 32
  monitor: f1
metrics:
  f1: {_target_: expframe.metrics.F1}
  micro_f1: {_target_: expframe.metrics.F1, average: micro}
  roc_auc: {_target_: expframe.metrics.RocAuc}
