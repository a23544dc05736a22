"""The contract between a component and the model builder. Users import these names from `expframe.components`."""

from expframe.contract.component import Answer, Component, GraphPath, Scope
from expframe.contract.initializers import Initializer, glorot, normal, ones, zeros
from expframe.contract.wires import Features, Loss, Prediction, Table, Text, Threshold
