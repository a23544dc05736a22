# @package _global_
# A new head on a checkpoint that came without its code. The checkpoint computes 2x - 1; the head learns 10 and 1.
defaults:
  - override /optimizer: sgd

data:
  fields:
    x: {kind: number}
    y: {kind: number, answer: true}
  train: {path: "demo:graft/train.npz"}
  dev: {path: "demo:graft/dev.npz"}
  test: {path: "demo:graft/test.npz"}
model:
  base:
    _target_: expframe.components.Graft
    path: "demo:graft/model_a"
    inputs: {x: data.x}
    input_tensors: {x: "x:0"}
    output_tensors: {features: "y_pred:0"}
    freeze: true
  head:
    _target_: expframe.components.Regressor
    inputs: {x: base.features, target: data.y}
optimizer:
  lr: 0.1
train:
  epochs: 8
