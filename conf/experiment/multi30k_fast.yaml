# @package _global_
# English to German on Multi30k from GloVe, in the least time: a small Transformer that Muon trains. It downloads both,
# unless data.root and model.source_embedding.init.vectors name your copies.
defaults:
  - override /data: multi30k
  - override /model: seq2seq_transformer
  - override /optimizer: muon

data:
  fields:
    target: {tokenizer: sentencepiece, vocab: {max_size: 4000}}
model:
  source_embedding:
    init:
      vectors: https://nlp.stanford.edu/data/glove.6B.zip#member=glove.6B.50d.txt
    lr_scale: 5
  # GloVe's 50 dimensions are narrower than the encoder, so each word gets 78 more.
  extra_embedding:
    _target_: expframe.components.Embedding
    inputs: {ids: data.source}
    dim: 78
    lr_scale: 5
  words:
    _target_: expframe.components.Concat
    inputs: {a: source_embedding, b: extra_embedding}
  word_dropout:
    _target_: expframe.components.Dropout
    inputs: {x: words}
    rate: 0.2
  encoder: {inputs: {x: word_dropout}, layers: 3, dropout: 0.15, relative_distance: 8}
  target_embedding: {lr_scale: 2}
  decoder: {layers: 2, dropout: 0.15, relative_distance: 8}
optimizer:
  lr: 0.007
  beta2: 0.99
  weight_decay: 0.1
  # An epoch is 321 steps.
  schedule: {warmup_steps: 60, decay: linear, start: 400, horizon: 3540}
train:
  batch_tokens: 1400
  steps: 3540
  precision: auto
  eval_every: 1180
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU, tokenize: none}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
