"""Chooses how many threads share each op of a model, from its components and the cores."""

from expframe.components import RNN, AttentionDecoder
from expframe.config.schema import Config
from expframe.core import cores
from expframe.runs import RunFolder

# A recurrent model's ops are small, and it has enough of them side by side to keep this many cores busy.
_CORES_FILLED_BY_SMALL_OPS = 2


def threads_for(config: Config, continued: RunFolder | None = None) -> int:
    """A run that has used all the cores keeps to that, as another number would change its last digits."""
    starts = continued.manifest().starts if continued else []
    if cores() > _CORES_FILLED_BY_SMALL_OPS or (starts and starts[-1].get("threads") == cores()):
        return cores()
    is_recurrent = any(issubclass(component.cls, RNN | AttentionDecoder) for component in config.model.values())
    return 1 if is_recurrent else cores()
