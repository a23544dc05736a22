# Jobs side by side on this machine, each on its share of the cores. Needs the extra `joblib`.
defaults:
  - joblib
  - _self_

n_jobs: 2
batch_size: 1
