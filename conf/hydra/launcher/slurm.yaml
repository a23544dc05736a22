# Runs each job on Slurm. If preempted or out of time, it saves, is requeued and continues. Needs the extra `slurm`.
defaults:
  - submitit_slurm
  - _self_

cpus_per_task: 4
mem_gb: 16
timeout_min: 240
# Enough for an evaluation to end and a checkpoint to be written.
signal_delay_s: 300
max_num_timeout: 30
