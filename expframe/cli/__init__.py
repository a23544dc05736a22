"""The command line."""

from expframe.cli.entry import main

__all__ = ["main"]
