# @package _global_
# Translation with a Transformer, from word vectors. It runs on a synthetic corpus until data.train names yours.
defaults:
  - seq2seq_w2v
  - override /model: seq2seq_transformer
  - _self_

optimizer:
  lr: 0.003
  beta2: 0.98
  schedule: {warmup_steps: 200}
