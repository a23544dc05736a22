"""The building blocks of a model, and what users need to write their own."""

from expframe.components import initializers
from expframe.components.attention_decoder import AttentionDecoder
from expframe.components.base import Component, Scope
from expframe.components.embedding import Embedding
from expframe.components.rnn import RNN
from expframe.components.wires import Features, Loss, Prediction, Table

__all__ = [
    "RNN",
    "AttentionDecoder",
    "Component",
    "Embedding",
    "Features",
    "Loss",
    "Prediction",
    "Scope",
    "Table",
    "initializers",
]
