"""The schema of `data`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from expframe.config.structure import Count, Natural, Plugin
from expframe.core.errors import suggest
from expframe.files.inputs import is_local

SPLITS = ("train", "dev", "test")


@dataclass(frozen=True)
class VocabConfig:
    min_count: Count = 1
    """Rarer tokens become the unknown token."""
    max_size: Count | None = None
    """Keep this many of the commonest tokens, besides the special ones."""
    same_as: str | None = None
    """Share another field's vocabulary, which then counts the tokens of both."""


@dataclass(frozen=True)
class FieldConfig:
    kind: Literal["text"] = "text"
    """What the field holds."""
    answer: bool = False
    """Whether the model is to predict it. Answers are absent in prediction."""
    column: Count | str | None = None
    """Where a one-file corpus holds it: a name, or a number from 1. By default, the field's own name."""
    tokenizer: Literal["punctuation", "whitespace"] = "punctuation"
    """`punctuation` splits marks from words and rejoins them in output; `whitespace` is for tokenised text."""
    lowercase: bool = False
    """Fold text to lower case, references too."""
    vocab: VocabConfig = field(default_factory=VocabConfig)


@dataclass(frozen=True)
class DataConfig:
    fields: dict[str, FieldConfig] = field(default_factory=dict)
    """The named parts of an example."""
    train: dict[str, str] = field(default_factory=dict)
    """A file for each field, or one `path` for all."""
    dev: dict[str, str] = field(default_factory=dict)
    """The same, for evaluation during training. Without it, a part of `train` is split off."""
    test: dict[str, str] = field(default_factory=dict)
    """The same, scored at the end with the best checkpoint."""
    root: str | None = None
    """The folder that relative paths in `train`, `dev` and `test` start from."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    reader: Plugin | None = None
    """A reader of your own, in place of the built-in ones."""
    max_length: Count = 100
    """Training examples with more tokens are dropped. Evaluation and prediction drop nothing."""
    dev_size: Count = 1000
    """How many examples to split off when there is no `dev`, but at most a tenth."""
    split_seed: Natural = 0
    """Chooses those examples."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is no encoding. Try utf-8, latin-1 or cp1252.") from None
        for name, config in self.fields.items():
            if not name.isidentifier() or name == "path":
                raise ValueError(f"a field cannot be called {name!r}. Use letters, digits and _, and not 'path'.")
            others = [other for other, it in self.fields.items() if other != name and not it.vocab.same_as]
            if config.vocab.same_as not in (None, *others):
                raise ValueError(
                    f"fields.{name}.vocab.same_as must name another field with a vocabulary of its own. "
                    + suggest(str(config.vocab.same_as), others)
                )

    def files(self, split: str) -> dict[str, str]:
        """A split's locations, with `root` applied and local paths made absolute."""
        return {name: self._resolved(location) for name, location in getattr(self, split).items()}

    def _resolved(self, location: str) -> str:
        path = (Path(self.root or "").expanduser() / Path(location).expanduser()).absolute()
        # The entries that a user's reader takes need not be paths at all.
        return str(path) if is_local(location) and (self.reader is None or path.exists()) else location

    @property
    def inputs(self) -> list[str]:
        """The fields that prediction is given."""
        return [name for name, config in self.fields.items() if not config.answer]
