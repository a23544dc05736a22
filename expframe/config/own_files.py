"""Reads a user's YAML files as they were meant, where Hydra would silently take them otherwise."""

from dataclasses import is_dataclass

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from expframe.config.schema import Config
from expframe.config.structure import settings_of


class OwnFiles(FileConfigSource):
    def load_config(self, config_path: str) -> ConfigResult:
        result, settings = super().load_config(config_path), settings_of(Config)
        if config_path.partition("/")[0] in (*settings, "hydra") or not isinstance(config := result.config, DictConfig):
            return result
        # Hydra nests a file under its group unless its very first line is `# @package _global_`.
        result.header["package"] = result.header.get("package") or "_global_"
        keys = OmegaConf.to_container(config)
        assert isinstance(keys, dict)
        for name, setting in settings.items():
            # A section whose last key has been removed reads as null, which would wipe all that it inherits.
            if is_dataclass(setting.default) and keys.get(name, {}) is None:
                del config[name]
        # Steps take precedence, so those that it inherits would overrule its epochs.
        if isinstance(train := keys.get("train"), dict) and "epochs" in train and "steps" not in train:
            config.train.steps = None
        return result
