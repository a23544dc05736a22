# @package _global_
# GPT-2 for language_model. model.language_model.path names another size, or a folder.
data:
  fields:
    text:
      window: 256
      tokenizer: {pretrained: "${model.language_model.path}"}
model:
  language_model:
    _target_: expframe.components.PretrainedLanguageModel
    path: hf:distilbert/distilgpt2
    inputs: {text: data.text}
optimizer:
  lr: 0.0001
  clip_norm: 1.0
  schedule: {warmup_steps: 20, decay: inverse_sqrt, start: 100}
train:
  batch_size: 4
  epochs: 1
