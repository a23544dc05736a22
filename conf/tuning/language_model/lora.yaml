# @package _global_
# Only low-rank updates of a pretrained language model's matrices learn, so checkpoints are small.
model:
  language_model: {freeze: false, lora: {rank: 8, alpha: 16}}
optimizer: {lr: 0.001}
