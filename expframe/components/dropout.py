"""Dropout as a component of its own."""

from dataclasses import dataclass, replace

from expframe.config.structure import Fraction
from expframe.contract import Component, Features, Scope


@dataclass(frozen=True)
class Dropout(Component):
    """In training, zeroes values at random and scales the others up to keep the mean. Otherwise it changes nothing."""

    rate: Fraction = 0.5
    """The fraction of values that is zeroed."""

    def build(self, scope: Scope, x: Features) -> Features:
        x.require_vectors()
        return replace(x.with_values(scope.dropout(x.values, self.rate)), stepper=x.stepper)
