# @package _global_
# A pretrained LSTM cell and its initial state stay fixed, while the embedding before them and a new head learn.
data:
  format: labelled
  fields:
    text:
      vocab: {path: "demo:walks/words.txt"}
    label: {kind: label, answer: true}
  train: {path: "demo:walks/train.txt"}
  dev: {path: "demo:walks/dev.txt"}
  test: {path: "demo:walks/test.txt"}
model:
  embedding:
    _target_: expframe.components.Embedding
    inputs: {ids: data.text}
    init:
      checkpoint: "demo:walks/pretrained"
      rename: {table: embedding}
  rnn:
    _target_: expframe.components.RNN
    inputs: {x: embedding}
    units: 16
    initial_state: true
    init:
      checkpoint: "demo:walks/pretrained"
      rename: {"layer0/forward/(kernel|bias)": 'lstm_cell/\1'}
      arrays:
        layer0/forward/initial_c: "demo:walks/state_c.npy"
        layer0/forward/initial_h: "demo:walks/state_h.npy"
    freeze: true
  classifier:
    _target_: expframe.components.Classifier
    inputs: {x: rnn.final, target: data.label}
optimizer:
  lr: 0.01
  weight_decay: 0.01
train:
  epochs: 10
  monitor: accuracy
metrics:
  accuracy: {_target_: expframe.metrics.Accuracy}
