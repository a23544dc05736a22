# @package _global_
# seq2seq_hf with tuning=lora.
model:
  translator: {lora: {rank: 8, alpha: 16}}
