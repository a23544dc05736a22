# @package _global_
# English to German on Multi30k from GloVe, for the best score: multi30k_fast, wider and deeper, with R-Drop against
# overfitting. It downloads both, unless data.root and model.source_embedding.init.vectors name your copies.
defaults:
  - multi30k_fast
  - _self_

model:
  extra_embedding: {dim: 110}
  encoder: {units: 160, inner_units: 320, layers: 4, dropout: 0.2}
  target_embedding: {dim: 160}
  decoder: {units: 160, inner_units: 320, dropout: 0.2}
optimizer:
  lr: 0.006
  schedule: {warmup_steps: 100, start: 800, horizon: 7062}
train:
  steps: 7062
  eval_every: 642
  r_drop: 2
