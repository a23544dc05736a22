# @package _global_
# Translation from word vectors. It runs on a synthetic corpus until data.train names yours.
defaults:
  - override /data: parallel
  - override /model: seq2seq_lstm

data:
  train: {source: "demo:translation/train.source", target: "demo:translation/train.target"}
  dev: {source: "demo:translation/dev.source", target: "demo:translation/dev.target"}
  test: {source: "demo:translation/test.source", target: "demo:translation/test.target"}
model:
  source_embedding:
    init: {vectors: "demo:translation/vectors.bin"}
optimizer:
  lr: 0.002
  plateau: {patience: 2}
train:
  epochs: 12
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
