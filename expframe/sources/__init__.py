"""Where the initial weights of a first run come from. A restore never opens a source.

To add a source, subclass `WeightSource` in a file of its own and list it below.
"""

from expframe.config.model import ComponentConfig
from expframe.sources.arrays import Arrays
from expframe.sources.base import WeightSource
from expframe.sources.huggingface import HuggingFaceWeights
from expframe.sources.warm_start import WarmStart
from expframe.sources.word_vectors import WordVectors

SOURCES: list[type[WeightSource]] = [
    WordVectors,
    Arrays,
    WarmStart,
    HuggingFaceWeights,
]
"""Of those that read the same setting, such as two formats of checkpoint, the first that recognises it is used."""


def sources_of(component: ComponentConfig) -> list[type[WeightSource]]:
    """The sources that a component's config names."""
    chosen: dict[str, type[WeightSource]] = {}
    for source in SOURCES:
        if source.setting not in chosen and source.recognise(component):
            chosen[source.setting] = source
    return list(chosen.values())
