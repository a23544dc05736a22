# @package _global_
# Translation or summarisation from T5, BART or Marian. It runs on a synthetic corpus until data.train names yours.
defaults:
  - /tuning/translator: full
  - _self_

data:
  fields:
    source:
      tokenizer: {pretrained: "${model.translator.path}"}
    target:
      tokenizer: {pretrained: "${model.translator.path}"}
      answer: true
  train: {source: "demo:translation/train.source", target: "demo:translation/train.target"}
  dev: {source: "demo:translation/dev.source", target: "demo:translation/dev.target"}
  test: {source: "demo:translation/test.source", target: "demo:translation/test.target"}
model:
  translator:
    _target_: expframe.components.PretrainedSeq2Seq
    path: hf:google-t5/t5-small
    inputs: {source: data.source, target: data.target}
    dropout: 0.0
optimizer:
  beta2: 0.98
  clip_norm: 1.0
  plateau: {patience: 1}
  schedule: {warmup_steps: 20, decay: inverse_sqrt, start: 100}
train:
  batch_size: 32
  epochs: 2
  patience: 3
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU}
  chrf: {_target_: expframe.metrics.ChrF}
