# @package _global_
# Text classification from word vectors. It runs on a synthetic corpus until data.train.path names yours.
defaults:
  - override /data: labelled
  - override /model: text_cnn

data:
  train: {path: "demo:classification/train.txt"}
  dev: {path: "demo:classification/dev.txt"}
  test: {path: "demo:classification/test.txt"}
model:
  source_embedding:
    init: {vectors: "demo:classification/vectors.bin"}
    lr_scale: 2
optimizer:
  lr: 0.003
  plateau: {patience: 2}
train:
  batch_size: 32
  epochs: 20
  monitor: accuracy
metrics:
  accuracy: {_target_: expframe.metrics.Accuracy}
  f1: {_target_: expframe.metrics.F1}
