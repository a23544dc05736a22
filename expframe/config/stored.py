"""A run's stored config. It may be someone else's, so it is data: nothing in it is evaluated or steers a command."""

import re
from copy import deepcopy
from functools import lru_cache
from typing import Any

import yaml

from expframe.config.hydra_adapter import YamlDumper, YamlLoader
from expframe.config.identity import COMMAND_KEYS
from expframe.config.limits import check_yaml
from expframe.config.tree import Tree, map_texts


def to_yaml(tree: Tree) -> str:
    """As OmegaConf writes it, except that any text is allowed, even a `${` that begins no interpolation."""
    return yaml.dump(tree, Dumper=YamlDumper, allow_unicode=True, sort_keys=False)


def from_yaml(text: str) -> Tree:
    """Raises ValueError or a YAMLError if the text is no config."""
    return deepcopy(_parsed(text))


@lru_cache(maxsize=8)  # One command reads its run's config many times, and YAML is slow to parse.
def _parsed(text: str) -> Tree:
    check_yaml(text, "config.yaml")
    if not isinstance(tree := yaml.load(text, YamlLoader), dict):
        raise ValueError("it is not a mapping of settings")
    return without_command_keys(tree)


def without_command_keys(tree: Tree) -> Tree:
    """A run keeps no key such as `output` or `cluster`, which would make whoever opens it write files or open ports."""
    return {key: value for key, value in tree.items() if key not in COMMAND_KEYS}


def escaped(tree: Any) -> Any:
    """What OmegaConf resolves to exactly this tree or text, without calling a resolver such as `oc.env`."""
    return map_texts(tree, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
