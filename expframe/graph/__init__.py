"""Builds a config's components into a TensorFlow graph, with its variables, its training step and its checkpoints."""

from expframe.graph.builder import Model
from expframe.graph.checkpoints import DamagedCheckpoint, Restorer, Saver, stored_once
from expframe.graph.optimizer import TrainStep
from expframe.graph.session import (
    connection_errors,
    error_reason,
    explaining_bad_data,
    explaining_out_of_memory,
    session_config,
)
from expframe.graph.variables import CPU, Variable, fill_all, shard_count
