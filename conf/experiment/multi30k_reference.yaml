# @package _global_
# The LSTM model that speed is compared on, from random embeddings. It downloads Multi30k, unless data.root names it.
defaults:
  - override /data: multi30k
  - override /model: seq2seq_lstm

model:
  source_embedding: {dim: 256}
  encoder: {dropout: 0.3}
  decoder: {tie_output: false, label_smoothing: 0.0}
train:
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU, tokenize: none}
  chrf: {_target_: expframe.metrics.ChrF}
decode:
  beam_size: 5
