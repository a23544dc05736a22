"""The session hooks that run a training, and the base class of users' own."""

from expframe.hooks.base import Hook

__all__ = ["Hook"]
