"""The schema of `data`. The names of kinds, tokenizers and formats are open sets, and are checked after it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from expframe.config.model import RunPart
from expframe.config.structure import Bounds, Count, Natural, Plugin, unstructure
from expframe.config.tree import map_texts
from expframe.files.locations import Location, is_local, parse_location

SPLITS = ("train", "dev", "test")
PRETRAINED = "pretrained"

Check = Literal[
    "format",
    "extra_cells",
    "one_class",
    "unique_classes",
    "unknown_classes",
    "odd_classes",
    "missing_values",
    "unknown_tokens",
    "copies",
    "identical",
    "swapped",
    "misaligned",
]
"""The checks of a corpus, as `data.allow` names them."""


@dataclass(frozen=True)
class SpecialsConfig:
    """Which tokens of a word list play the special roles."""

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
    """How a field gets its vocabulary on the first run."""

    min_count: Count = 1
    """Rarer tokens become the unknown token."""
    max_size: Count | None = None
    """Keep this many of the commonest tokens, besides the special ones."""
    same_as: str | None = None
    """Share another field's vocabulary, which then counts the tokens of both."""
    from_vectors: Count | Literal["all", "auto"] | None = None
    """Also take in this many words from the top of the field's vector file, so that unseen words have vectors.
    `auto` is 100,000, and none where the field has no vectors."""
    path: str | None = None
    """Someone else's word list, a token a line in row order, in place of one counted here."""
    specials: SpecialsConfig = field(default_factory=SpecialsConfig)
    extend: bool = False
    """In a fork or a warm start, keep the earlier run's words, or those of `path`, in their rows, and add the training
    data's new words after them. `min_count`, `max_size` and `from_vectors` then choose the new words."""

    def __post_init__(self) -> None:
        if len(given := [name for name in ("same_as", "from_vectors", "path") if getattr(self, name)]) > 1:
            raise ValueError(f"give one of {' and '.join(given)}.")
        if self.extend and self.same_as:
            raise ValueError(f"it shares the vocabulary of {self.same_as}, so set `extend` on that field.")
        if self.specials != SpecialsConfig() and not self.path:
            raise ValueError("`specials` names tokens of a word list, so it needs `path`.")


@dataclass(frozen=True)
class PretrainedTokenizerConfig:
    """The tokenizer of a Hugging Face model."""

    pretrained: str
    """`hf:NAME`, `hf:NAME@REVISION` or a folder, as in `${model.encoder.path}`."""
    pair: str | None = None
    """Another text field, which becomes the second half of this one's input."""
    max_length: Count | None = None
    """Cut each input to this many tokens, special ones included. By default, the model's own length."""
    windows: bool = False
    """Cut nothing: the encoder reads a longer text in overlapping windows of `max_length`. It is turned on where the
    encoder's `words` are wired."""

    def __post_init__(self) -> None:
        if self.windows and self.pair:
            raise ValueError("a `pair` cannot be read in `windows`, so it has no `words` to tag.")

    def __str__(self) -> str:
        return f"{{{', '.join(f'{key}: {value}' for key, value in vars(self).items() if value)}}}"


@dataclass(frozen=True)
class FieldConfig:
    """One named part of an example, such as a source sentence or a label."""

    kind: str = "text"
    """What the field holds: `text`, `label`, `labels` (any number of them), `tags` (a label for each token),
    `number` or `array`."""
    answer: bool = False
    """Whether the model is to predict it. Answers are absent in prediction."""
    column: int | str | Sequence[int | str] | None = None
    """Where a one-file corpus holds it: a name, a number from 1, or -1 for the last. By default, the field's name.
    A list of columns is joined into one text, or for kind `labels` has a 0/1 column for each label."""
    tokenizer: str | PretrainedTokenizerConfig = "punctuation"
    """`punctuation` splits marks from words and rejoins them in output; `whitespace` is for tokenised text;
    `any_case` is too, and looks an unknown word up again in lower case;
    `character` gives characters; `sentencepiece` learns `vocab.max_size` subwords, or 8,000, on the first run. A
    mapping names a pretrained one."""
    lowercase: bool = False
    """Fold to lower case, references too."""
    prefix: str | None = None
    """Text that a pretrained tokenizer puts before each input, with a space after it, such as T5's `summarize:`."""
    window: Count | None = None
    """For a language model: train and evaluate on the lines as one running text, in windows of this many tokens. In
    prediction the field is a prompt."""
    vocab: VocabConfig = field(default_factory=VocabConfig)
    dtype: Literal["auto", "float32", "int32"] = "auto"
    """For an array. `auto` is int32 for whole numbers, which can be ids, and float32 for bytes and all else."""
    length: str | None = None
    """For an array that is padded along its first axis: the number field that holds its true length."""
    from_run: str | RunPart | None = None
    """Take the settings and the vocabulary of that run's field of this name, or of its only text input. With
    `vocab.same_as`, only the settings."""
    ignore: Sequence[Any] | Any = ()
    """Values that mark an example as unusable, such as `[NaN, '-']`. It is dropped from training and evaluation."""

    def __post_init__(self) -> None:
        values = self.ignore if isinstance(self.ignore, list | tuple) else [self.ignore]
        # YAML has made numbers of NaN and -1, and None of null, where the corpus holds text.
        spelt = tuple(value if isinstance(value, str) else json.dumps(value) for value in values)
        object.__setattr__(self, "ignore", spelt)
        columns = [self.column] if isinstance(self.column, int | str | None) else self.column
        if not columns or len(set(columns)) < len(columns):
            raise ValueError("`column` must list one column or more, and each once.")
        if 0 in columns:
            raise ValueError("`column` counts from 1.")
        if self.from_run and (self.vocab.path or (self.vocab.from_vectors and not self.vocab.extend)):
            raise ValueError("`from_run` gives the vocabulary, so `vocab` cannot.")
        if self.tokenizer == PRETRAINED:
            raise ValueError("name the tokenizer's model, as in `tokenizer: {pretrained: hf:NAME}`.")

    @property
    def is_input(self) -> bool:
        """Whether prediction is given it. A language model's text is both an input and an answer."""
        return not self.answer or self.window is not None

    @property
    def tokenizer_name(self) -> str:
        return self.tokenizer if isinstance(self.tokenizer, str) else PRETRAINED


class ReaderConfig(Plugin):
    """`data.reader`: a reader's class and its settings."""

    method = "read"


@dataclass(frozen=True)
class DataConfig:
    """What an example consists of, and where the examples of each split are."""

    fields: dict[str, FieldConfig] = field(default_factory=dict)
    """The named parts of an example."""
    train: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """A file for each field, or one `path` for all. A pattern such as `train-*.parquet` names shards. A text answer
    can have a list of files, one for each reference."""
    dev: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """The same, for evaluation during training. Without it, a part of `train` is split off."""
    test: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """The same, scored at the end with the best checkpoint."""
    root: str | None = None
    """The folder or URL that relative paths in `train`, `dev` and `test` start from."""
    sha256: dict[str, str] = field(default_factory=dict)
    """Checksums by relative path, for the files that are downloaded when `root` is a URL."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    format: str = "auto"
    """Of a text file that holds all fields: `auto`, `csv`, `tsv`, `json`, `jsonl`, `conll`, `conllu`, `labelled`
    for lines of a label and then a text, or `label_last` for lines of a text and then a label."""
    header: bool | Literal["auto"] = "auto"
    """Whether a CSV or TSV file has a row of column names."""
    reader: ReaderConfig | None = None
    """A reader of your own, in place of the built-in ones."""
    max_length: Count = 100
    """Training examples with more tokens are dropped. Evaluation and prediction drop nothing. A pretrained
    tokenizer cuts texts instead, to its own `max_length`."""
    dev_size: Count = 1000
    """How many examples to split off when there is no `dev`, but at most a tenth."""
    split_seed: Natural = 0
    """Chooses those examples, and the folds."""
    folds: Annotated[int, Bounds(at_least=2)] | None = None
    """Cross-validation: deal `train` into this many folds, each with the same share of every class."""
    fold: Natural | None = None
    """The fold, from 0, that this run holds out as its test set. Its dev set comes from the other folds."""
    keep_copies_together: bool = False
    """Split off examples that have the same inputs together, so that none is both trained and evaluated on."""
    allow: Sequence[Check] = ()
    """The checks of the corpus whose findings are meant. A refusal becomes a warning, and a warning is silenced."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding. Try utf-8, latin-1 or cp1252.") from None
        if (self.folds is None) != (self.fold is None):
            raise ValueError('`folds` and `fold` go together, as in -m data.folds=10 "data.fold=range(10)".')
        if self.folds is not None and self.fold is not None and self.fold >= self.folds:
            raise ValueError(f"`fold` counts from 0, so the last of {self.folds} is {self.folds - 1}, not {self.fold}.")
        for name in self.fields:
            if not name.isidentifier() or name == "path":
                raise ValueError(f"a field cannot be called {name!r}. Use letters, digits and _, and not 'path'.")
        object.__setattr__(self, "fields", self.fields | dict(self._second_halves()))

    def _second_halves(self) -> Iterator[tuple[str, FieldConfig]]:
        """A field that is only named as a `pair` takes its partner's tokenizer, which keeps the text as it is."""
        for first in self.fields.values():
            tokenizer = first.tokenizer
            if isinstance(tokenizer, PretrainedTokenizerConfig) and (name := tokenizer.pair or "") in self.fields:
                second = self.fields[name]
                if (second.kind, second.tokenizer, second.vocab) == ("text", FieldConfig.tokenizer, VocabConfig()):
                    yield name, replace(second, tokenizer=replace(tokenizer, pair=None), from_run=first.from_run)

    def files(self, split: str) -> dict[str, str]:
        """A split's locations, with `root` applied and local paths made absolute."""
        return {name: self._resolved(location) for name, location in self.locations(split).items()}

    def locations(self, split: str) -> dict[str, str]:
        """A split's locations as they were given. Those of a list are `target`, `target[1]`, `target[2]` and so on."""
        return {
            f"{name}[{index}]" if index else name: location
            for name, entry in getattr(self, split).items()
            for index, location in enumerate([entry] if isinstance(entry, str) else entry)
        }

    def with_absolute_paths(self) -> "DataConfig":
        """The same splits, valid from any working folder."""
        train, dev, test = (map_texts(unstructure(getattr(self, split)), self._resolved) for split in SPLITS)
        return replace(self, train=train, dev=dev, test=test)

    def _resolved(self, location: str) -> str:
        if not is_local(location):
            return location
        path = Location(location).path
        if self.root and not is_local(self.root) and not path.is_absolute():
            checksum = f"#sha256={self.sha256[location]}" if location in self.sha256 else ""
            return f"{self.root.rstrip('/')}/{location}{checksum}"
        resolved = str((Location(self.root or "").path / path).absolute())
        # The entries that a user's reader takes need not be paths at all.
        return resolved if self.reader is None or parse_location(resolved).path.exists() else location

    @property
    def identifying(self) -> list[str]:
        """The fields whose values make two examples copies: the inputs, or all where there are only answers."""
        return self.inputs or list(self.fields)

    @property
    def inputs(self) -> list[str]:
        """The fields that prediction is given."""
        return [name for name, config in self.fields.items() if config.is_input]
