# Every key and its default is listed in docs/config.md. Files hold only what differs from those.
defaults:
  - data: null
  - model: null
  - optimizer: adam
  - _self_
