# @package _global_
# Translation or summarisation from T5, BART or Marian. It runs on a synthetic corpus until data.train names yours.
defaults:
  - /tuning: full
  - _self_
  - /tuning/seq2seq: ${tuning}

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
  encoder: null # The files of `tuning` name it. Those of tuning/seq2seq set the translator in its place.
  translator:
    _target_: expframe.components.PretrainedSeq2Seq
    path: hf:google-t5/t5-small
    inputs: {source: data.source, target: data.target}
    dropout: 0.0
optimizer:
  beta2: 0.98
  schedule: {warmup_steps: 20, decay: inverse_sqrt, start: 100}
train:
  batch_size: 32
  epochs: 2
  monitor: bleu
metrics:
  bleu: {_target_: expframe.metrics.BLEU}
  chrf: {_target_: expframe.metrics.ChrF}
