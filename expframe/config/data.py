"""The schema of `data`."""

from dataclasses import dataclass, field
from typing import Literal

from expframe.config.model import RunPart
from expframe.config.structure import Count, Natural, Plugin
from expframe.core.errors import suggest
from expframe.files.locations import Location, is_local, parse

SPLITS = ("train", "dev", "test")
TOKEN_KINDS = ("text", "label", "tags")


@dataclass(frozen=True)
class SpecialsConfig:
    pad: str | None = None
    """The list's token for padding."""
    unk: str | None = None
    """Its token for unknown words."""
    bos: str | None = None
    """Its token for the start of a sentence."""
    eos: str | None = None
    """Its token for the end."""


@dataclass(frozen=True)
class VocabConfig:
    min_count: Count = 1
    """Rarer tokens become the unknown token."""
    max_size: Count | None = None
    """Keep this many of the commonest tokens, besides the special ones."""
    same_as: str | None = None
    """Share another field's vocabulary, which then counts the tokens of both."""
    from_vectors: Count | Literal["all"] | None = None
    """Also take in this many words from the top of the field's vector file, so that unseen words have vectors."""
    path: str | None = None
    """Someone else's word list, a token a line in row order, in place of one counted here."""
    specials: SpecialsConfig = field(default_factory=SpecialsConfig)

    def __post_init__(self) -> None:
        if len(given := [name for name in ("same_as", "from_vectors", "path") if getattr(self, name)]) > 1:
            raise ValueError(f"give one of {' and '.join(given)}.")
        if self.specials != SpecialsConfig() and not self.path:
            raise ValueError("`specials` names tokens of a word list, so it needs `path`.")


@dataclass(frozen=True)
class FieldConfig:
    kind: Literal["text", "label", "tags", "number", "array"] = "text"
    """What the field holds. `tags` are a label for each token, separated by spaces."""
    answer: bool = False
    """Whether the model is to predict it. Answers are absent in prediction."""
    column: Count | str | None = None
    """Where a one-file corpus holds it: a name, or a number from 1. By default, the field's own name."""
    tokenizer: Literal["punctuation", "whitespace", "character", "sentencepiece"] = "punctuation"
    """`punctuation` splits marks from words and rejoins them in output; `whitespace` is for tokenised text;
    `sentencepiece` learns `vocab.max_size` subwords, or 8,000, on the first run."""
    lowercase: bool = False
    """Fold to lower case, references too."""
    vocab: VocabConfig = field(default_factory=VocabConfig)
    dtype: Literal["auto", "float32", "int32"] = "auto"
    """For an array. `auto` is int32 for whole numbers, which can be ids, and float32 for bytes and all else."""
    length: str | None = None
    """For an array that is padded along its first axis: the number field that holds its true length."""
    from_run: str | RunPart | None = None
    """Take the settings and the vocabulary of that run's field of this name, or of its only text input. With
    `vocab.same_as`, only the settings."""

    def __post_init__(self) -> None:
        if self.kind != "array" and (self.dtype != "auto" or self.length):
            raise ValueError("`dtype` and `length` are for fields of kind array.")
        if self.kind not in TOKEN_KINDS and self.vocab != VocabConfig():
            raise ValueError(f"a field of kind {self.kind} has no `vocab`.")
        if self.tokenizer == "sentencepiece" and (self.kind != "text" or self.vocab.from_vectors or self.vocab.path):
            raise ValueError("subwords are learned from a text, so they cannot come from `vocab.path` or vectors.")
        if self.from_run and (self.vocab.from_vectors or self.vocab.path):
            raise ValueError("`from_run` gives the vocabulary, so `vocab` cannot.")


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
    """The folder or URL that relative paths in `train`, `dev` and `test` start from."""
    sha256: dict[str, str] = field(default_factory=dict)
    """Checksums by relative path, for the files that are downloaded when `root` is a URL."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    format: Literal["auto", "csv", "tsv", "jsonl", "labelled"] = "auto"
    """Of a text file that holds all fields. `labelled` is a label, white space and then the text."""
    header: bool | Literal["auto"] = "auto"
    """Whether a CSV or TSV file has a row of column names."""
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
            numbers = [other for other, it in self.fields.items() if it.kind == "number"]
            if config.length not in (None, *numbers):
                raise ValueError(
                    f"fields.{name}.length must name a number field. {suggest(str(config.length), numbers)}"
                )
            others = [other for other in self.vocabulary_owners if other != name]
            if config.vocab.same_as not in (None, *others):
                raise ValueError(
                    f"fields.{name}.vocab.same_as must name another field with a vocabulary of its own. "
                    + suggest(str(config.vocab.same_as), others)
                )
            owner = self.fields[config.vocab.same_as or name]
            if (owner.tokenizer == "sentencepiece") != (config.tokenizer == "sentencepiece"):
                raise ValueError(f"fields.{name} and {config.vocab.same_as} must both have subwords, or neither.")

    def files(self, split: str) -> dict[str, str]:
        """A split's locations, with `root` applied and local paths made absolute."""
        return {name: self._resolved(location) for name, location in getattr(self, split).items()}

    def _resolved(self, location: str) -> str:
        if not is_local(location):
            return location
        path = Location(location).path
        if self.root and not is_local(self.root) and not path.is_absolute():
            checksum = f"#sha256={self.sha256[location]}" if location in self.sha256 else ""
            return f"{self.root.rstrip('/')}/{location}{checksum}"
        resolved = str((Location(self.root or "").path / path).absolute())
        # The entries that a user's reader takes need not be paths at all.
        return resolved if self.reader is None or parse(resolved).path.exists() else location

    @property
    def vocabulary_owners(self) -> list[str]:
        """The fields that have a vocabulary of their own."""
        return [name for name, it in self.fields.items() if it.kind in TOKEN_KINDS and not it.vocab.same_as]

    @property
    def inputs(self) -> list[str]:
        """The fields that prediction is given."""
        return [name for name, config in self.fields.items() if not config.answer]
