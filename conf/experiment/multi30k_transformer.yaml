# @package _global_
# English to German on Multi30k with a small Transformer, on subwords that both languages share. It downloads the
# corpus, unless data.root names your copy.
defaults:
  - override /data: multi30k
  - override /model: seq2seq_transformer

data:
  fields:
    source: {tokenizer: sentencepiece, vocab: {max_size: 8000}}
    target: {tokenizer: sentencepiece, vocab: {same_as: source}}
model:
  source_embedding: {dim: 128}
  target_embedding: null
  encoder: {layers: 4, dropout: 0.2}
  decoder:
    inputs: {embedding: source_embedding.table}
    layers: 4
    dropout: 0.2
optimizer:
  lr: 0.004
  beta2: 0.98
  schedule: {warmup_steps: 1000, decay: linear, horizon: 14000}
train:
  batch_tokens: 2000
  steps: 14000
  eval_every: 500
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU, tokenize: none}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
