"""Concatenation of several inputs."""

from dataclasses import dataclass

from expframe.contract import Component, Features, Scope
from expframe.core import naming_key, tf


@dataclass(frozen=True)
class Concat(Component):
    """Joins its inputs along the last axis, in the alphabetical order of their ports. Other axes must agree."""

    def build(self, scope: Scope, /, **inputs: Features) -> Features:
        if not inputs:
            raise ValueError("it has nothing to join. Wire ports of any names, as in inputs: {a: ..., b: ...}.")
        # Configs that differ only in the order of keys are the same run, so that order must not affect the model.
        parts = dict(sorted(inputs.items()))
        for port, part in parts.items():
            with naming_key(f"port {port}", ValueError, ValueError):
                part.require_vectors()
        shape = tf.TensorShape(None)
        for part in parts.values():
            if not shape.is_compatible_with(part.values.shape[:-1]):
                shapes = ", ".join(f"{port} is {parts[port].values.shape}" for port in parts)
                raise ValueError(f"its inputs may differ only in the last axis, and {shapes}. Pool or Flatten them.")
            shape = shape.merge_with(part.values.shape[:-1])
        first, *others = [part for part in parts.values() if part.lengths is not None] or [*parts.values()][:1]
        advice = "its sequences differ in length. Pool each before joining them."
        with tf.control_dependencies([first.same_lengths(other, advice) for other in others]):
            return first.with_values(tf.concat([part.values for part in parts.values()], -1))
