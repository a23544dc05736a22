name: sgd
lr: 1.0
clip_norm: 5.0
