"""The fields and vocabularies that a run keeps."""

import hashlib
from collections.abc import Mapping

from expframe.config.data import TOKEN_KINDS, DataConfig
from expframe.core.errors import UserError
from expframe.data.fields import ArrayField, Field, TokenField
from expframe.data.subwords import Subwords, as_word
from expframe.data.tokenizers import JOINER
from expframe.data.vocabulary import Vocabulary
from expframe.files.outputs import replacing, write_text
from expframe.runs.folder import RunFolder


def load_vocabulary(folder: RunFolder, field: str) -> Vocabulary:
    """The stored vocabulary of a field, under the name of the field that owns it."""
    path, facts = folder.path / "vocab" / f"{field}.txt", folder.manifest().fields[field]
    if not path.is_file():
        raise UserError(f"{path} is missing, and the run's weights mean nothing without it.")
    tokens = path.read_bytes().decode().split("\n")[:-1]
    if len(tokens) != facts["size"]:
        raise UserError(f"{path} has {len(tokens):,} tokens, and the run was trained with {facts['size']:,}.")
    subwords = None
    if facts.get("subwords"):
        model = path.with_suffix(".model")
        if not model.is_file() or hashlib.sha256(content := model.read_bytes()).hexdigest() != facts["subwords"]:
            raise UserError(f"{model} is missing or damaged, and the run cannot read text without it.")
        subwords = Subwords(content)
    return Vocabulary(facts["owner"], tokens, facts["specials"], facts["listed"], subwords)


def load_fields(folder: RunFolder, data: DataConfig) -> dict[str, Field]:
    facts, vocabularies = (
        folder.manifest().fields,
        {name: load_vocabulary(folder, name) for name in data.vocabulary_owners},
    )
    return {
        name: TokenField(name, config, vocabularies[config.vocab.same_as or name])
        if config.kind in TOKEN_KINDS
        else ArrayField(name, config, tuple(facts[name]["shape"]), facts[name]["dtype"])
        for name, config in data.fields.items()
    }


def save_fields(folder: RunFolder, fields: Mapping[str, Field]) -> None:
    for name, field in fields.items():
        if field.vocabulary is not None:
            write_text(folder.path / "vocab" / f"{name}.txt", "\n".join(field.vocabulary.tokens) + "\n")
            if field.vocabulary.subwords:
                with replacing(folder.path / "vocab" / f"{name}.model") as file:
                    file.write(field.vocabulary.subwords.model)


def rows_by_word(folder: RunFolder, field: str) -> dict[str, int]:
    """A punctuation mark has a row for each way of touching its neighbours. The commonest stands for it."""
    vocabulary = load_vocabulary(folder, field)
    rows: dict[str, int] = {}
    specials = set(vocabulary.specials.values())
    for row, token in enumerate(vocabulary.tokens):
        if token and token not in specials:
            rows.setdefault(as_word(token) if vocabulary.subwords else token.strip(JOINER) or token, row)
    return rows
