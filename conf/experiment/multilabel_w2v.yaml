# @package _global_
# Any number of labels for each text, from word vectors. It runs on a synthetic corpus until data.train.path names
# yours.
defaults:
  - override /data: labelled
  - override /model: text_cnn

data:
  fields:
    label: {kind: labels}
  train: {path: "demo:mixed_topics/train.tsv"}
  dev: {path: "demo:mixed_topics/dev.tsv"}
  test: {path: "demo:mixed_topics/test.tsv"}
model:
  source_embedding:
    lr_scale: 2
  classifier:
    label_smoothing: 0
optimizer:
  lr: 0.003
  plateau: {patience: 2}
train:
  batch_size: 32
  epochs: 20
  monitor: f1
metrics:
  f1: {_target_: expframe.metrics.F1}
  micro_f1: {_target_: expframe.metrics.F1, average: micro}
  roc_auc: {_target_: expframe.metrics.RocAuc}
