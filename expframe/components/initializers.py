"""The public name of the initializers, which give variables their initial weights where no source does."""

from expframe.contract.initializers import Initializer, glorot, normal, ones, zeros

__all__ = ["Initializer", "glorot", "normal", "ones", "zeros"]
