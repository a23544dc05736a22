# @package _global_
# A language model of plain text: an LSTM, or what architecture=transformer or architecture=gpt2 names. It runs on a
# synthetic corpus until data.train.path names yours.
defaults:
  - /architecture: lstm
  - _self_

data:
  fields:
    text: {answer: true}
  train: {path: "demo:translation/train.source"}
  dev: {path: "demo:translation/dev.source"}
  test: {path: "demo:translation/test.source"}
train:
  monitor: perplexity
  patience: 3
metrics:
  perplexity: {_target_: expframe.metrics.Perplexity}
