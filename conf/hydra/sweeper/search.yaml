# Optuna looks for the best train.monitor. Needs the extra `optuna`.
defaults:
  - optuna
  - _self_

n_trials: 20
n_jobs: 1
# With a seed, the same command proposes the same trials, and so reuses those that have finished.
sampler:
  seed: 0
