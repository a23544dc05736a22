name: adam
lr: 0.001
clip_norm: 5.0
