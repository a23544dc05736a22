"""The public name of the initializers, which set the variables that have no pretrained source."""

from expframe.contract.initializers import Initializer, glorot, normal, ones, zeros

__all__ = ["Initializer", "glorot", "normal", "ones", "zeros"]
