"""Sweeps (`-m`): a job for each combination of the listed values, or for each trial of an adaptive search."""
