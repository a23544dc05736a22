name: muon
lr: 0.005
beta1: 0.95
clip_norm: 5.0
