# @package _global_
# tag_hf and multilabel_hf with tuning=full. They learn from many answers in each example, one for each word or label,
# so they bear a higher rate than a classifier, and need fewer epochs.
optimizer: {lr: 0.0002}
train: {epochs: 4, patience: 2}
