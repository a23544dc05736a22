"""Spells the tokens of a Hugging Face tokenizer so that whole words match."""

import json
from contextlib import suppress
from typing import Any

from expframe.core.errors import UserError

# Byte-level BPE writes each byte as a character: printable ones as they are, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {0x100 + index: byte for index, byte in enumerate(sorted({*range(0x100)} - {*_PRINTABLE}))}
_METASPACE = "\u2581"


def spell(location: str, tokenizer: dict[str, Any], rows: int) -> list[str]:
    """The word of each row, from the content of tokenizer.json. Rows after the last token are padding, and get none.

    A token with a mark for the start or end of a word loses it. If a piece without the mark is then spelt the same, it
    gets WordPiece's ## before it.
    """
    model = tokenizer["model"]
    vocab = model["vocab"]
    # Unigram lists tokens with their scores; the other models map tokens to rows.
    tokens = {row: token for token, row in vocab.items()} if isinstance(vocab, dict) else _by_row(vocab)
    if min(tokens) < 0 or max(tokens) >= rows:
        raise UserError(
            f"{location}: the tokenizer has {max(tokens) + 1:,} tokens, and the table {rows:,} rows. "
            "They are not of the same model."
        )
    added = {entry["id"]: entry["content"] for entry in tokenizer.get("added_tokens") or [] if entry["id"] < rows}
    tokens = {row: token for row, token in tokens.items() if row not in added}
    steps = json.dumps([tokenizer.get(step) for step in ("normalizer", "pre_tokenizer", "decoder")], ensure_ascii=False)
    prefix, suffix = _METASPACE if _METASPACE in steps else "", model.get("end_of_word_suffix") or ""
    if '"ByteLevel"' in steps:
        prefix, tokens = " ", {row: _from_bytes(token) for row, token in tokens.items()}

    whole = {}
    for row, token in tokens.items():
        if (word := token.removeprefix(prefix).removesuffix(suffix)) and word != token:
            whole[row] = word
    taken = {*whole.values(), *added.values()}
    words = {row: f"##{token}" if token in taken else token for row, token in tokens.items()} | whole | added
    return [words.get(row, f"<row{row}>") for row in range(max(words) + 1)]


def _by_row(scored: list[list[Any]]) -> dict[int, str]:
    return {row: token for row, (token, _) in enumerate(scored)}


def _from_bytes(token: str) -> str:
    """Parts of characters and runs of white space are no words, and are spelt as SentencePiece spells bytes."""
    try:
        data = token.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return token
    with suppress(UnicodeDecodeError):
        if data.split() == [data.removeprefix(b" ")]:
            return data.decode()
    return "".join(f"<0x{byte:02X}>" for byte in data)
