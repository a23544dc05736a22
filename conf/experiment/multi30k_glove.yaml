# @package _global_
# English to German on Multi30k, from GloVe. It downloads both, unless data.root and
# model.source_embedding.init.vectors name your copies.
defaults:
  - override /data: multi30k
  - override /model: seq2seq_lstm

data:
  fields:
    target: {tokenizer: sentencepiece, vocab: {max_size: 4000}}
model:
  source_embedding:
    init:
      vectors: https://nlp.stanford.edu/data/glove.6B.zip#member=glove.6B.50d.txt
  encoder: {units: 192}
optimizer:
  lr: 0.003
  weight_decay: 0.05
  # An epoch is 454 steps.
  schedule: {warmup_steps: 100, decay: linear, start: 2700, horizon: 6810}
train:
  epochs: 15
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU, tokenize: none}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
