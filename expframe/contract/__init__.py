"""The contract between a component and the model builder. Users import these names from `expframe.components`."""

from expframe.contract.component import Answer, Component, Scope
from expframe.contract.wires import Features, Loss, Prediction, Table

__all__ = ["Answer", "Component", "Features", "Loss", "Prediction", "Scope", "Table"]
