# @package _global_
# The encoder stays as it is. Its outputs are computed once, so later epochs cost almost nothing.
model:
  encoder: {freeze: true, lora: null}
optimizer: {lr: 0.003, clip_norm: null, plateau: {patience: 3}}
train: {epochs: 30, patience: null}
