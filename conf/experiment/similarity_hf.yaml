# @package _global_
# Sentence similarity: one Hugging Face encoder reads both texts of a pair, and their cosine learns the pair's score.
# It runs on a synthetic corpus until data.train.path names yours.
defaults:
  - /tuning: full

data:
  fields:
    text:
      tokenizer: {pretrained: "${model.encoder.path}"}
    other:
      tokenizer: "${data.fields.text.tokenizer}"
      vocab: {same_as: text}
    score: {kind: number, answer: true}
  train: {path: "demo:similarity/train.tsv"}
  dev: {path: "demo:similarity/dev.tsv"}
  test: {path: "demo:similarity/test.tsv"}
model:
  encoder:
    _target_: expframe.components.PretrainedEncoder
    path: hf:sentence-transformers/all-MiniLM-L6-v2
    inputs: {ids: data.text}
  other_encoder:
    same_as: encoder
    inputs: {ids: data.other}
  similarity:
    _target_: expframe.components.CosineSimilarity
    inputs: {x: encoder.pooled, other: other_encoder.pooled, target: data.score}
optimizer:
  schedule: {warmup_steps: 30}
train:
  batch_size: 32
  monitor: spearman
metrics:
  spearman: {_target_: expframe.metrics.Spearman}
  pearson: {_target_: expframe.metrics.Pearson}
