"""The token table of a Hugging Face model: a tensor among its safetensors, and the words of its tokenizer."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from expframe.core.errors import UserError, listing, suggest
from expframe.files.hub import HubModel
from expframe.files.inputs import unreadable
from expframe.files.locations import parse
from expframe.vectors.matrix import Matrix
from expframe.vectors.tables import safetensors
from expframe.vectors.tables.tokens import spell

FORMAT = "Hugging Face token table"

# What the families of models call it, surest first.
_TABLE_NAMES = (
    "shared",
    "word_embeddings?",
    "embed_tokens",
    "wte",
    "embed_in",
    "tok_embeddings",
    "token_embedding",
    "tokens_embed",
    "embeddings?",
)
_Find = Callable[..., Path | None]


def open_table(location: str, path: Path | None) -> tuple[list[str], Matrix]:
    """The model in a folder, in a safetensors file with its tokenizer beside it, or without a path on the hub."""
    parsed = parse(location)
    find = HubModel(parsed).find if path is None else _finder(path if path.is_dir() else path.parent)
    try:
        weights = path if path and path.is_file() else find("model.safetensors", "model.safetensors.index.json")
        if weights is None:
            raise UserError(
                f"{location} is {'a folder' if path else 'a model'} without model.safetensors. Name a file of vectors "
                "or a Hugging Face model. A pytorch_model.bin is a pickle, which is never loaded: if you trust it, "
                "convert it with AutoModel.from_pretrained(NAME).save_pretrained(FOLDER)."
            )
        matrix = _open_matrix(location, parsed.member, weights, find)
        tokenizer = find("tokenizer.json", "vocab.txt")
        if tokenizer is None:
            raise UserError(
                f"{location} has neither tokenizer.json nor vocab.txt to give its rows their words. "
                "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes one."
            )
        text = tokenizer.read_bytes().decode("utf-8-sig")
        if tokenizer.suffix == ".json":
            return spell(location, json.loads(text), matrix.layout.count), matrix
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        return spell(location, {"model": {"vocab": [[line, 0] for line in lines]}}, matrix.layout.count), matrix
    except OSError as error:
        raise unreadable(str(error.filename or location), error) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{location}: the model's weights or tokenizer are damaged ({type(error).__name__}: {error}). "
            "The download may have been cut short."
        ) from error


def _finder(folder: Path) -> _Find:
    return lambda *names: next((folder / name for name in names if (folder / name).is_file()), None)


def _open_matrix(location: str, member: str | None, weights: Path, find: _Find) -> Matrix:
    if not weights.name.endswith(".index.json"):
        name = _table_name(location, list(safetensors.read_header(weights)[0]), member)
        return safetensors.open_matrix(location, weights, name)
    shards = json.loads(weights.read_bytes())["weight_map"]
    name = _table_name(location, list(shards), member)
    # Only this shard is fetched, and the index has no say over which folder is read.
    shard = find(Path(shards[name]).name)
    if shard is None:
        raise UserError(f"{location} lacks {shards[name]}, the shard that holds {name}.")
    return safetensors.open_matrix(location, shard, name)


def _table_name(location: str, names: list[str], member: str | None) -> str:
    if member is not None:
        if member not in names:
            raise UserError(f"{location}: the model has no tensor {member}. {suggest(member, names)}")
        return member
    found: list[str] = []
    for pattern in _TABLE_NAMES:
        found = found or [name for name in names if re.fullmatch(rf"(.*\.)?{pattern}(\.weight)?", name)]
    if len(found) != 1:
        choices = found or sorted(names, key=lambda name: "emb" not in name)
        raise UserError(
            f"{location}: it is not clear which tensor is the token table: {listing(choices)}. "
            f"Choose one, as in {location}#member={choices[0] if choices else 'NAME'}"
        )
    return found[0]
