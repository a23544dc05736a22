# @package _global_
# English to German on Multi30k, from GloVe. It downloads both, unless data.root and
# model.source_embedding.init.vectors name your copies.
defaults:
  - override /data: multi30k
  - override /model: seq2seq_lstm

model:
  source_embedding:
    init:
      vectors: https://nlp.stanford.edu/data/glove.6B.zip#member=glove.6B.50d.txt
optimizer:
  lr: 0.003
  # An epoch is 454 steps.
  schedule: {warmup_steps: 100, decay: linear, start: 2000, horizon: 4540}
train:
  epochs: 10
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU, tokenize: none}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
