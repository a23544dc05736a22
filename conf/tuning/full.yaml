# @package _global_
# Every weight of the encoder learns.
model:
  encoder: {freeze: false, lora: null}
optimizer: {lr: 0.0001, plateau: {patience: 1}}
train: {epochs: 8, patience: 3}
