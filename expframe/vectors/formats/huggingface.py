"""The token table of a Hugging Face model: a tensor among its safetensors, and the words of its tokenizer.

A safetensors file is the length of a JSON header, the header, and the tensors' bytes. It is read here because the
library of that name gives NumPy no bfloat16, and hands out rows only through a memory map.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from expframe.core import UserError, explaining_unreadable, listing, suggest
from expframe.files.hub import HubModel
from expframe.files.locations import parse_location
from expframe.huggingface import marian
from expframe.vectors.matrix import BFLOAT16, Layout, Matrix
from expframe.vectors.spelling import decode_byte_level

FORMAT = "Hugging Face token table"

# What the families of models call the table, the least ambiguous name first.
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
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": BFLOAT16.str}
# The limit of the format's own library.
_MAX_HEADER_BYTES = 100_000_000
_METASPACE = "\u2581"

# Gives the first of the named files that a model has.
_Find = Callable[..., Path | None]


def is_safetensors(start: bytes) -> bool:
    return start[4:10] == b'\0\0\0\0{"'


@explaining_unreadable()
def open_table(location: str, path: Path | None) -> tuple[list[str], Matrix, str | None]:
    """The model in a folder, in a safetensors file with its tokenizer beside it, or on the hub if `path` is None.

    Returns its words, its table and, for a model on the hub, the commit that they are from.
    """
    if path is not None:
        return *_read_table(location, path, _finder(path if path.is_dir() else path.parent)), None
    model = HubModel(parse_location(location))
    return *_read_table(location, None, model.find), model.commit


def _read_table(location: str, path: Path | None, find: _Find) -> tuple[list[str], Matrix]:
    try:
        weights = path if path and path.is_file() else find("model.safetensors", "model.safetensors.index.json")
        if weights is None:
            raise UserError(
                f"{location} is {'a folder' if path else 'a model'} without model.safetensors. Name a file of vectors "
                "or a Hugging Face model. A pytorch_model.bin is a pickle, which is never loaded: if you trust it, "
                "convert it with AutoModel.from_pretrained(NAME).save_pretrained(FOLDER)."
            )
        matrix = _open_matrix(location, parse_location(location).member, weights, find)
        tokenizer = find("tokenizer.json", "vocab.txt")
        if tokenizer is None and find(marian.SOURCE) and (ids := find(marian.IDS)):
            content = {"model": {"vocab": json.loads(ids.read_bytes())}, "decoder": _METASPACE}
            return token_words(location, content, matrix.layout.count), matrix
        if tokenizer is None:
            raise UserError(
                f"{location} has neither tokenizer.json nor vocab.txt to give its rows their words. "
                "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes one."
            )
        text = tokenizer.read_bytes().decode("utf-8-sig")
        if tokenizer.suffix == ".json":
            return token_words(location, json.loads(text), matrix.layout.count), matrix
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        return token_words(location, {"model": {"vocab": [[line, 0] for line in lines]}}, matrix.layout.count), matrix
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{location}: the model's weights or tokenizer are damaged ({type(error).__name__}: {error}). "
            "The download may have been cut short."
        ) from error


def _finder(folder: Path) -> _Find:
    return lambda *names: next((folder / name for name in names if (folder / name).is_file()), None)


def _open_matrix(location: str, member: str | None, weights: Path, find: _Find) -> Matrix:
    if not weights.name.endswith(".index.json"):
        return _open_tensor(location, weights, _table_name(location, list(_read_header(weights)[0]), member))
    shards = json.loads(weights.read_bytes())["weight_map"]
    name = _table_name(location, list(shards), member)
    # Only this shard is fetched, and any folder that the index names is ignored.
    if (shard := find(Path(shards[name]).name)) is None:
        raise UserError(f"{location} lacks {shards[name]}, the shard that holds {name}.")
    return _open_tensor(location, shard, name)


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


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """The entry of each tensor, and the offset from which their data offsets are counted."""
    with path.open("rb") as file:
        start = file.read(10)
        size = int.from_bytes(start[:8], "little")
        if not is_safetensors(start) or not 2 <= size <= _MAX_HEADER_BYTES:
            raise UserError(f"{path} is not a safetensors file. If it is a Git LFS pointer, run `git lfs pull`.")
        entries = json.loads(start[8:] + file.read(size - 2))
    entries.pop("__metadata__", None)
    return entries, 8 + size


def _open_tensor(location: str, path: Path, name: str) -> Matrix:
    entries, start = _read_header(path)
    dtype, shape, (begin, end) = entries[name]["dtype"], entries[name]["shape"], entries[name]["data_offsets"]
    if dtype not in _DTYPES or len(shape) != 2:
        raise UserError(
            f"{location}: {name} is {dtype} with shape {shape}, and a token table is a matrix of "
            f"{', '.join(_DTYPES)}. If the model is quantized, name the one that it was made from."
        )
    layout = Layout(int(shape[0]), int(shape[1]), np.dtype(_DTYPES[dtype]), start + int(begin))
    if begin < 0 or layout.end != start + end:
        raise ValueError(f"the place of {name} does not fit its shape")
    with path.open("rb") as file:
        layout.check(str(path), file)
        return Matrix(location, file, layout)


def token_words(location: str, tokenizer: dict[str, Any], rows: int) -> list[str]:
    """The word of each row, from the content of tokenizer.json. Rows after the last token are padding, and get none.

    A token loses its marker for the start or end of a word, so that whole words match. If a piece without the marker is
    then spelt the same, it gets WordPiece's ## before it.
    """
    model = tokenizer["model"]
    vocab = model["vocab"]
    # Unigram lists tokens with their scores; the other models map tokens to rows.
    pairs = vocab.items() if isinstance(vocab, dict) else ((token, row) for row, (token, _) in enumerate(vocab))
    entries = {entry["id"]: entry["content"] for entry in tokenizer.get("added_tokens") or []}
    added = {row: token for row, token in entries.items() if row < rows}  # The table may end before a special token.
    tokens = {row: token for token, row in pairs if row < rows or row not in entries}
    if min(tokens) < 0 or max(tokens) >= rows:
        raise UserError(
            f"{location}: the tokenizer has {max(tokens) + 1:,} tokens, and the table {rows:,} rows. "
            "They are not of the same model."
        )
    tokens = {row: token for row, token in tokens.items() if row not in added}
    steps = json.dumps([tokenizer.get(step) for step in ("normalizer", "pre_tokenizer", "decoder")], ensure_ascii=False)
    prefix, suffix = _METASPACE if _METASPACE in steps else "", model.get("end_of_word_suffix") or ""
    if '"ByteLevel"' in steps:
        prefix, tokens = " ", {row: decode_byte_level(token) for row, token in tokens.items()}

    whole = {}
    for row, token in tokens.items():
        if (word := token.removeprefix(prefix).removesuffix(suffix)) and word != token:
            whole[row] = word
    taken = {*whole.values(), *added.values()}
    words = {row: f"##{token}" if token in taken else token for row, token in tokens.items()} | whole | added
    return [words.get(row, f"<row{row}>") for row in range(max(words) + 1)]
