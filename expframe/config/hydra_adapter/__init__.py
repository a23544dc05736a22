"""The only package that uses Hydra's private or undocumented parts, and so the one to check when Hydra is upgraded.

Hydra's public entry points keep global state, which the host program may be using, and compose each job's config
themselves. We need just three of its parts: the override grammar, the config loader, and the launchers and sweepers.
"""

from expframe.config.hydra_adapter.grammar import apply_overrides, parse_argument, quoted
from expframe.config.hydra_adapter.loader import HYDRA_KEYS, PLUGIN_GROUPS, PRIMARY, Hydra, HydraBlock, UserFolder
from expframe.config.hydra_adapter.omega import YamlDumper, YamlLoader, using_resolvers
from expframe.config.hydra_adapter.plugins import (
    SweepPlugins,
    has_closed_ranges,
    has_grid_sweeper,
    host_setting,
    installed_plugins,
    job_arguments,
    job_result,
)

__all__ = [
    "HYDRA_KEYS",
    "PLUGIN_GROUPS",
    "PRIMARY",
    "Hydra",
    "HydraBlock",
    "SweepPlugins",
    "UserFolder",
    "YamlDumper",
    "YamlLoader",
    "apply_overrides",
    "has_closed_ranges",
    "has_grid_sweeper",
    "host_setting",
    "installed_plugins",
    "job_arguments",
    "job_result",
    "parse_argument",
    "quoted",
    "using_resolvers",
]
