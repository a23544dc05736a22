"""The private parts of OmegaConf, which Hydra pins: its dialect of YAML and its table of resolvers."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from omegaconf import OmegaConf
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader
from omegaconf.basecontainer import BaseContainer

# OmegaConf's dialect of YAML, in which 1e-3 is a number, without its parsing of interpolations.
YamlLoader, YamlDumper = get_yaml_loader(), get_omega_conf_dumper()
_resolvers_lock = threading.RLock()


@contextmanager
def using_resolvers(resolvers: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """OmegaConf's resolvers are global, so the host program gets its own back after the block."""
    with _resolvers_lock:
        registered = BaseContainer._resolvers
        before = {name: registered[name] for name in resolvers if name in registered}
        try:
            for name, resolver in resolvers.items():
                OmegaConf.register_new_resolver(name, resolver, replace=True)
            yield
        finally:
            for name in resolvers:
                registered.pop(name, None)
            registered.update(before)
