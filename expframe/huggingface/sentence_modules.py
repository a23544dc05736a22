"""The modules with which a sentence-transformers model turns its tokens' vectors into one for the sentence."""

from dataclasses import dataclass
from typing import Any, Literal

from expframe.config.structure import Count, structure
from expframe.core import UserError, naming_key
from expframe.huggingface.architecture import Activation
from expframe.huggingface.model_files import CONFIG, ModelFiles

MODULES = "modules.json"
HEAD_PREFIX = "head_"
"""Begins the names of the modules in an export that are the run's head, and so no part of the sentence vector."""

PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

# The older form of the config has a switch for each mode. Their results are joined in this order.
POOLING_SWITCHES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class Pooling:
    modes: tuple[PoolingMode, ...] = ("mean",)

    def __str__(self) -> str:
        return f"{' and '.join(self.modes)} pooling"


@dataclass(frozen=True)
class Dense:
    name: str
    """What the names of its variables begin with."""
    folder: str
    units: Count
    bias: bool
    activation: Activation

    def __str__(self) -> str:
        return f"a dense layer of {self.units}"


@dataclass(frozen=True)
class Normalize:
    def __str__(self) -> str:
        return "normalised"


Module = Pooling | Dense | Normalize


def read_modules(files: ModelFiles) -> list[Module]:
    """The modules after the Transformer, the first of which pools. A model that lists none takes the mean."""
    with files.explaining_damage(MODULES):
        # The classes have moved between releases, so only the last word of a type counts.
        entries = [entry for entry in files.json(MODULES, []) if not str(entry.get("name")).startswith(HEAD_PREFIX)]
        listed = [(entry["type"].rpartition(".")[2], entry["path"]) for entry in entries]
    if not listed:
        return [Pooling()]
    kinds = [kind for kind, _ in listed]
    if listed[0] != ("Transformer", "") or kinds[1:2] != ["Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}:
        raise UserError(
            f"{files.location} is made of the modules {', '.join(kinds)}. A sentence-transformers model can be loaded "
            "if it has a Transformer in its top folder, then Pooling, and then only Dense and Normalize."
        )
    modules: list[Module] = []
    for index, (kind, folder) in enumerate(listed[1:], 1):
        if kind == "Normalize":
            modules.append(Normalize())
            continue
        name, number = f"{folder}/{CONFIG}", kinds[:index].count("Dense")
        config = files.json(name)
        with files.explaining_damage(name), naming_key(f"{name} of {files.location}"):
            modules.append(_pooling(config) if kind == "Pooling" else _dense(config, f"dense{number}", folder))
    return modules


def _pooling(config: dict[str, Any]) -> Pooling:
    switched_on = [mode for switch, mode in POOLING_SWITCHES.items() if config.get(f"pooling_mode_{switch}")]
    modes = config.get("pooling_mode") or switched_on or "mean"
    return structure(Pooling, {"modes": [modes] if isinstance(modes, str) else modes})


def _dense(config: dict[str, Any], name: str, folder: str) -> Dense:
    if config.get("use_residual") or config.get("module_input_name", "sentence_embedding") != "sentence_embedding":
        raise ValueError("only a plain dense layer over the sentence's vector can be loaded")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2].lower().replace("identity", "linear")
    settings = {"units": config["out_features"], "bias": config.get("bias", True), "activation": activation}
    return structure(Dense, {"name": name, "folder": folder, **settings})
