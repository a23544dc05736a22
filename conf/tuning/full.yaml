# @package _global_
# Every weight of the encoder learns.
model:
  encoder: {freeze: false, lora: null}
optimizer: {lr: 0.0001, clip_norm: 1.0, plateau: {patience: 1}}
train: {epochs: 8, patience: 3}
