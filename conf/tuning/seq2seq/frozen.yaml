# @package _global_
# seq2seq_hf with tuning=frozen: the encoder and the table of tokens stay as they are, and the decoder learns.
model:
  translator: {freeze: {except: "decoder/.*"}}
optimizer: {lr: 0.0007, clip_norm: 1.0}
