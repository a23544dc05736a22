# @package _global_
# tag_hf with tuning=full. A sentence has an answer for each word, so its gradient is steadier than a classifier's.
optimizer: {lr: 0.0002}
train: {epochs: 6}
