# @package _global_
# Only low-rank updates of the encoder's matrices learn, so checkpoints are small.
model:
  encoder: {freeze: false, lora: {rank: 8, alpha: 16}}
optimizer: {lr: 0.001, clip_norm: 1.0, plateau: {patience: 1}}
train: {epochs: 8, patience: 3}
