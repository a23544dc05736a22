"""A model's tokenizer, put together from its several files as one tokenizer.json that needs none of the others."""

import hashlib
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, cast

from expframe.core import UserError
from expframe.huggingface.architecture import FAMILIES, Architecture
from expframe.huggingface.generation import Generation
from expframe.huggingface.generators import GENERATORS, UNLIMITED, Generator
from expframe.huggingface.marian import SOURCE, marian_tokenizer
from expframe.huggingface.model_files import CONFIG, ModelFiles, require_libraries

TOKENIZER = "tokenizer.json"
SETTINGS_FILES = ("tokenizer_config.json", "sentence_bert_config.json")

_WORD_LIST = "vocab.txt"
_MASK = "<mask>"
_WORDPIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer")
_USUAL_SPECIALS = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "bos": ("[CLS]", "<s>"),
    "eos": ("[SEP]", "</s>", "<|endoftext|>"),
}


class ModelTokenizer:
    """Turns texts into ids as the model was trained to read them.

    `model` is its tokenizer.json, which cuts texts to `max_length` and pads a batch to its longest. `paired` says that
    each input is made of two texts.
    """

    def __init__(self, model: bytes, paired: bool = False) -> None:
        require_libraries(f"the run's {TOKENIZER}")
        from tokenizers import Tokenizer

        self.model, self.paired = model, paired
        self._tokenizer: Any = Tokenizer.from_buffer(model)
        truncation, padding = cast(Any, (self._tokenizer.truncation, self._tokenizer.padding))
        self.max_length: int = truncation["max_length"]
        self._pad: str = padding["pad_token"]
        self._tokenizer.no_padding()

    @classmethod
    def load(
        cls, location: str, max_length: int | None, lowercase: bool, paired: bool = False, is_answer: bool = False
    ) -> "ModelTokenizer":
        require_libraries(location)
        from tokenizers import normalizers

        files = ModelFiles(location)
        limit = _length_limit(files, is_answer)
        if (tokenizer := _read(files, is_answer)) is None:
            raise UserError(
                f"{location} has no {TOKENIZER}. To write one: "
                "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
            )
        settings, sentence_settings = (files.json(name, {}) for name in SETTINGS_FILES)
        with files.explaining_damage(" or ".join(SETTINGS_FILES)):
            lengths = sentence_settings.get("max_seq_length"), settings.get("model_max_length"), limit
            own_length = min(int(length) for length in lengths if length)
            if lowercase or sentence_settings.get("do_lower_case"):
                tokenizer.normalizer = normalizers.Sequence(
                    [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
                )
            pad = _padding_token(tokenizer, settings)
        shortest = tokenizer.num_special_tokens_to_add(paired) + 1 + paired
        if max_length is not None and not shortest <= max_length <= limit:
            raise UserError(f"max_length is {max_length:,}, and {location} takes {shortest} to {limit:,} tokens.")
        # Some files fix both at 128, which their own libraries overrule too.
        tokenizer.enable_truncation(max_length or own_length)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad)
        return cls(tokenizer.to_str().encode(), paired)

    def cutting_at(self, max_length: int | None) -> bytes:
        """Its tokenizer.json with another length, or with none."""
        content = json.loads(self.model)
        content["truncation"] = max_length and content["truncation"] | {"max_length": max_length}
        return json.dumps(content, ensure_ascii=False).encode()

    @cached_property
    def tokens(self) -> list[str]:
        return _tokens(self._tokenizer)

    @property
    def specials(self) -> dict[str, str]:
        """The token of each role that it has one for."""
        added = {token.content for token in self._tokenizer.get_added_tokens_decoder().values()}
        usual = {role: [token for token in tokens if token in added] for role, tokens in _USUAL_SPECIALS.items()}
        return {role: tokens[0] for role, tokens in usual.items() if tokens} | {"pad": self._pad}

    @cached_property
    def second_text(self) -> tuple[int, int] | None:
        """If a pair's second text has another token type: the id of the separator, and how many come before it."""
        example = self._tokenizer.encode("a", "b")
        if not self.paired or 1 not in example.type_ids:
            return None
        first = example.ids[: example.type_ids.index(1)]
        return first[-1], first.count(first[-1])

    @cached_property
    def markers(self) -> tuple[int, int]:
        """How many special tokens, such as [CLS] and [SEP], come before a text, and how many after it."""
        is_marker = self._tokenizer.encode("a").special_tokens_mask
        return is_marker.index(0), is_marker[::-1].index(0)

    def encode(
        self, inputs: Sequence[str | tuple[str, str]], markers: bool, whole: bool = False
    ) -> tuple[list[list[int]], list[bool]]:
        """The ids of each input, with or without the markers, and whether it was cut. A `whole` one never is."""
        encodings = (self._uncut if whole else self._tokenizer).encode_batch_fast(inputs, add_special_tokens=markers)
        return [encoding.ids for encoding in encodings], [bool(encoding.overflowing) for encoding in encodings]

    def unknown_characters(self, ids: Sequence[Sequence[int]], text_of: Callable[[int], str]) -> dict[str, list[int]]:
        """For each character that it has no token for, the example of each occurrence. `ids` are those of `encode`."""
        if (token := self.specials.get("unk")) is None:
            return {}
        unknown, found = self._tokenizer.token_to_id(token), defaultdict[str, list[int]](list)
        is_unknown = cache(lambda character: unknown in self._tokenizer.encode(character).ids)
        for row in (row for row, example in enumerate(ids) if unknown in example):
            for character in filter(is_unknown, text_of(row)):
                found[character].append(row)
        return dict(found)

    def word_starts(self, texts: Sequence[Sequence[str]], whole: bool) -> list[list[int]]:
        """Where each word begins among the ids of its text, which is its words end to end, each with its white space.

        A word that the tokenizer drops, as BERT's does a control character, begins where the next token does.
        """
        encodings = self._uncut.encode_batch(["".join(words) for words in texts], add_special_tokens=False)
        (before, after), found = self.markers, []
        for words, encoding in zip(texts, encodings, strict=True):
            token_ends = [end for _, end in encoding.offsets]
            firsts = (end - len(word.lstrip()) for word, end in zip(words, accumulate(map(len, words)), strict=True))
            starts = (before + bisect_right(token_ends, first) for first in firsts)
            found.append([start for start in starts if whole or start < self.max_length - after])
        return found

    @cached_property
    def _uncut(self) -> Any:
        tokenizer = deepcopy(self._tokenizer)
        tokenizer.no_truncation()
        return tokenizer

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return self.encode(words, markers=False)[0]

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids)


def task_prefixes(location: str) -> list[str]:
    """The texts by which a model such as T5 was told its tasks in training."""
    with (files := ModelFiles(location)).explaining_damage(CONFIG):
        tasks = (files.json(CONFIG, {}).get("task_specific_params") or {}).values()
        return [prefix for task in tasks if isinstance(task, dict) and (prefix := (task.get("prefix") or "").strip())]


def digest(tokens: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(tokens).encode()).hexdigest()


def tokens_digest(files: ModelFiles) -> str | None:
    """Tells the ids of a model's own tokenizer from any other's."""
    return None if (tokenizer := _read(files)) is None else digest(_tokens(tokenizer))


def _read(files: ModelFiles, is_answer: bool = False) -> Any:
    from tokenizers import Tokenizer
    from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

    if model_type(files) == "marian" and files.find(SOURCE, optional=True):
        return marian_tokenizer(files, is_answer)
    if (path := files.find(TOKENIZER, _WORD_LIST)) is None:
        return None
    with files.explaining_damage(path.name, Exception):  # The library raises no narrower class.
        if path.name == TOKENIZER:
            return _without_rowless_mask(Tokenizer.from_file(str(path)), files)
        settings = files.json(SETTINGS_FILES[0], {})
        if (settings.get("tokenizer_class") or "BertTokenizer").removesuffix("Fast") not in _WORDPIECE_CLASSES:
            return None
        wordpiece = BertWordPieceTokenizer(
            str(path),
            lowercase=settings.get("do_lower_case", True),
            strip_accents=settings.get("strip_accents"),
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        )
        return Tokenizer.from_str(wordpiece.to_str())


def _without_rowless_mask(tokenizer: Any, files: ModelFiles) -> Any:
    """Some fine-tuned BARTs end their table before the token that served only in pretraining. It becomes plain text."""
    row = tokenizer.token_to_id(_MASK)
    if row is None or row != files.json(CONFIG, {}).get("vocab_size") or model_type(files) != "bart":
        return tokenizer
    content = json.loads(tokenizer.to_str())
    content["added_tokens"] = [token for token in content["added_tokens"] if token["id"] != row]
    content["model"]["vocab"].pop(_MASK, None)
    return tokenizer.from_str(json.dumps(content))


def _tokens(tokenizer: Any) -> list[str]:
    """By id. A run stores them a line each, so line breaks are escaped."""
    tokens = {row: token for token, row in tokenizer.get_vocab().items()}
    escaped = {row: json.dumps(token)[1:-1] for row, token in tokens.items() if "\n" in token or "\r" in token}
    return [escaped.get(row) or tokens.get(row, f"<row{row}>") for row in range(max(tokens) + 1)]


def model_type(files: ModelFiles) -> str:
    with files.explaining_damage(CONFIG):
        return str(files.json(CONFIG, {}).get("model_type"))


def _length_limit(files: ModelFiles, is_answer: bool) -> int:
    """Any model's tokenizer can serve a field, though only the configs of the known families are understood."""
    if (family := model_type(files)) not in GENERATORS:
        return Architecture.read(files).max_length if family in FAMILIES else UNLIMITED
    try:
        generator = Generator.read(files)
        start = Generation.read(files, generator.decoder.rows).start if is_answer or not generator.encoder else ()
        return generator.decoder.max_length - len(start)
    except UserError:
        return UNLIMITED  # Only a component that loads the model has reason to refuse it.


def _padding_token(tokenizer: Any, settings: dict[str, Any]) -> str:
    named = [settings.get(key) for key in ("pad_token", "eos_token")]
    own, last_resort = (token["content"] if isinstance(token, dict) else token for token in named)
    candidates = [own, (tokenizer.padding or {}).get("pad_token"), *_USUAL_SPECIALS["pad"], last_resort]
    # Padding is masked, so where a model has no token for it, any will do.
    known = (token for token in candidates if token and tokenizer.token_to_id(token) is not None)
    return next(known, tokenizer.id_to_token(0))
