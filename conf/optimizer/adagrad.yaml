name: adagrad
lr: 0.05
clip_norm: 5.0
