# @package _global_
# Only low-rank updates of the translator's matrices learn, so checkpoints are small.
model:
  translator: {freeze: false, lora: {rank: 8, alpha: 16}}
optimizer: {lr: 0.001}
