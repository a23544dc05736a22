"""Fields that have a vocabulary: what they all share, and the kind `text`."""

import hashlib
from abc import abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from itertools import chain, count
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from expframe.core import Tensor, UserError, choose, listing, suggest, tf, warn
from expframe.data.columns import ColumnBuilder, Examples, IdColumn, TokenColumn
from expframe.data.fields.answer_lists import UNSPACED_PHRASE, AnswerColumnBuilder, are_texts
from expframe.data.fields.base import Encode, Field, FieldBatch, short_repr
from expframe.data.fields.details import Detail, Spelling, WordStarts
from expframe.data.references import as_answer
from expframe.data.tokenizers import TOKENIZERS, Tokenizer
from expframe.data.vocabulary import SPECIALS, LookupTables, Vocabulary
from expframe.files.outputs import replacing

MAX_DISTINCT_TOKENS = 3_000_000

_NOT_BUILT = Vocabulary("", [], {})


@dataclass(frozen=True)
class TokenField(Field):
    """A field whose values a tokenizer turns into the ids of a vocabulary: [batch, time], with lengths."""

    shape: tuple[int | None, ...] = (None,)
    dtype: str = "int32"
    vocabulary: Vocabulary = _NOT_BUILT

    @cached_property
    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @property
    @abstractmethod
    def specials(self) -> dict[str, str]:
        """The special tokens that its vocabulary needs, by role."""

    @abstractmethod
    def join_items(self, items: list[Any], value: Any) -> str:
        """The text of a raw value that is no string, such as a JSON list, given its items."""

    @property
    def owner(self) -> str:
        """The field whose vocabulary it uses."""
        return self.config.vocab.same_as or self.name

    def check(self, fields: Mapping[str, Field]) -> None:
        super().check(fields)
        others = {name: field for name, field in fields.items() if isinstance(field, TokenField) and field is not self}
        if same_as := self.config.vocab.same_as:
            if same_as not in (owners := [name for name, field in others.items() if field.owner == name]):
                raise UserError(
                    f"{self.key}.vocab.same_as must name another field with a vocabulary of its own. "
                    + suggest(same_as, owners)
                )
            if not self.tokenizer.can_share_vocabulary(others[same_as].tokenizer):
                is_pretrained = self.tokenizer.is_pretrained
                need = (
                    "have the same `tokenizer` and `lowercase`" if is_pretrained else "both have subwords, or neither"
                )
                raise UserError(f"{self.key} and {same_as} must {need}.")
        # An input cannot be paired with an answer, which prediction lacks.
        texts = [name for name, field in others.items() if field.is_text and field.config.answer <= self.config.answer]
        if (pair := self.tokenizer.pair) and pair not in texts:
            advice = suggest(pair, texts) if texts or pair in fields else f"Declare it: 'data.fields.{pair}={{}}'"
            raise UserError(f"{self.key}: its tokenizer also reads a text field {pair}. {advice}")

    def column_builder(self) -> ColumnBuilder:
        return _TokenColumnBuilder(self)

    def is_ignored(self, value: Any) -> bool:
        # Also as it is spelt in the vocabulary, which is where messages take it from.
        as_tokens = isinstance(value, str) and self.tokenizer.join(self.tokenizer.split(value))
        return super().is_ignored(value) or as_tokens in self.config.ignore

    def lacks_spaces(self, examples: Examples) -> bool:
        """Whether most of its text is in tokens that are whole phrases of a script such as Chinese or Thai."""
        if not self.is_text or self.tokenizer.learns_subwords:
            return False
        sample = examples.rows[:: len(examples) // 200 + 1]
        tokens = [token for row in sample for token in self.column(examples).tokens(row)]
        return 2 * sum(len(token) for token in tokens if UNSPACED_PHRASE.search(token)) > sum(map(len, tokens))

    def explain_empty_vocabulary(self, train: Examples) -> str:
        advice = f"Add {self.key}.vocab.min_count=1, or give more data."
        if self.lacks_spaces(train):
            advice = f"Its script has no spaces between words, so add {self.key}.tokenizer=character."
        times = self.config.vocab.min_count
        return f"no token of field {self.name} occurs {times} times, so its vocabulary is empty. {advice}"

    def fit_vocabulary(self, counts: Mapping[str, int]) -> Vocabulary:
        vocabulary = self.tokenizer.fit(self.name, counts, self.specials)
        if token := next((token for token in vocabulary.tokens if "\n" in token), None):
            raise UserError(f"{self.key}: a vocabulary cannot store a token with a line break, such as {token!r:.60}.")
        return vocabulary

    def vocabulary_from_list(self, words: list[str]) -> Vocabulary:
        """Someone else's word list as the vocabulary. Its order is that of their table's rows, so it stays."""
        settings = self.config.vocab
        named = {role: token for role, token in asdict(settings.specials).items() if token is not None}
        specials = self.specials | named
        absent = [token for token in dict.fromkeys(specials.values()) if token not in words]
        for role, token in named.items():
            if token in absent:
                likely = [word for word in words[:1000] + words[1000:][-10:] if not word.isalnum() or word.isupper()]
                raise UserError(
                    f"{self.key}.vocab.specials.{role}: {token} is not in {settings.path}. {suggest(token, likely)}"
                )
        return Vocabulary(self.name, [*words, *absent], specials, len(words))

    def facts(self) -> dict[str, Any]:
        vocabulary, saved = self.vocabulary, self.tokenizer.save(self.vocabulary)
        return {
            "owner": vocabulary.name,
            "size": len(vocabulary),
            "specials": dict(vocabulary.specials),
            "listed": vocabulary.listed,
            "subwords": None if saved is None else hashlib.sha256(saved).hexdigest(),
        }

    def assets(self) -> dict[str, bytes]:
        asset = self.tokenizer.asset(self.vocabulary)
        return {} if asset is None else {self.tokenizer.asset_name.format(field=self.name): asset}

    def save(self, folder: Path) -> None:
        files = {f"{self.name}.txt": ("\n".join(self.vocabulary.tokens) + "\n").encode()}
        if (saved := self.tokenizer.save(self.vocabulary)) is not None:
            files[f"{self.name}.model"] = saved
        for name, content in files.items():
            with replacing(folder / name) as file:
                file.write(content)

    def load_vocabulary(self, folder: Path, facts: Mapping[str, Any]) -> Vocabulary:
        """The vocabulary that `save` wrote, with what its tokenizer learned."""
        vocabulary, model = read_vocabulary(folder, self.name, facts), folder / f"{self.name}.model"
        if not facts.get("subwords"):
            return vocabulary
        if not model.is_file() or hashlib.sha256(saved := model.read_bytes()).hexdigest() != facts["subwords"]:
            raise UserError(f"{model} is missing or damaged, and the run cannot read text without it.")
        return self.tokenizer.load(vocabulary, saved)

    def rows_by_word(self) -> dict[str, int]:
        """The row of each word, without the special tokens. Of several tokens for one word, the commonest counts."""
        rows: dict[str, int] = {}
        specials = set(self.vocabulary.specials.values())
        for row, token in enumerate(self.vocabulary.tokens):
            if token and token not in specials:
                rows.setdefault(self.tokenizer.spelling(token) or token, row)
        return rows

    def column(self, examples: Examples) -> TokenColumn:
        return cast(TokenColumn, examples.columns[self.name])

    def ids(self, examples: Examples) -> IdColumn:
        """Of its whole column. The checks, the batches and the evaluation all ask, so it is encoded once."""
        if (key := (self.name, self.vocabulary)) not in examples.encoded:
            pairs = cast(TokenColumn, examples.columns[self.tokenizer.pair]) if self.tokenizer.pair else None
            is_first = all(name != self.name for name, _ in examples.encoded)
            ids = self.tokenizer.encode(self.vocabulary, self.column(examples), pairs)
            examples.encoded[key] = ids.after(self.line_start) if self.config.window else ids
            if is_first:
                self._warn_of_losses(ids, examples)
        return examples.encoded[key]

    def _warn_of_losses(self, ids: IdColumn, examples: Examples) -> None:
        def warn_of(what: str, rows: Sequence[int], consequence: str) -> None:
            warn(
                f"field {self.name} {what} in {len(rows):,} of {len(ids.lengths):,} examples, so the model "
                f"{consequence}. The first is {examples.origin.where(rows[0], self.name)}."
            )

        if cut := ids.cut_rows:
            warn_of(f"is cut to {ids.lengths[cut[0]]:,} tokens", cut, "does not see their ends")
        if unknown := ids.unknown_characters:
            counts = Counter({character: len(rows) for character, rows in unknown.items()})
            shown = listing((f"{character!r} ({count:,})" for character, count in counts.most_common()), 8)
            consequence = f"cannot {'write' if self.config.answer else 'read'} them: {shown}"
            warn_of("has characters that its vocabulary lacks", sorted(set(chain(*unknown.values()))), consequence)

    def encoder(self, examples: Examples) -> Encode:
        ids, pad = self.ids(examples), self._pad
        if self.is_sequence:
            return lambda rows: FieldBatch(ids.padded(rows, pad), ids.lengths[rows])
        return lambda rows: FieldBatch(ids.padded(rows, pad)[:, 0])

    def serving_spec(self, inputs: Mapping[str, Field]) -> tuple[str, list[int | None]]:
        if self.tokenizer.is_pretrained:
            return "int32", [None, None]
        return "string", [None] if self.tokenizer.in_graph else [None, None]

    @property
    def line_start(self) -> int:
        """The id that a language model reads before a prompt. In running text, a line starts where another ends."""
        if "eos" not in self.vocabulary.specials:
            raise UserError(f"{self.key}: a language model needs a token that ends a text, and its tokenizer has none.")
        return self.vocabulary.special("eos")

    @property
    def line_end(self) -> int:
        """The id that follows each line of running text: a line break, if the tokenizer has one."""
        subwords = self.vocabulary.subwords
        ids = subwords.split(["\n"])[0] if subwords and self.tokenizer.is_pretrained else []
        return ids[0] if len(ids) == 1 and self.tokenizer.decode(self.vocabulary, ids) == "\n" else self.line_start

    def serving_input(self, given: Mapping[str, Tensor], tables: LookupTables) -> tuple[Tensor, Tensor | None]:
        def started(ids: Tensor) -> Tensor:
            return tf.pad(ids, [[0, 0], [1, 0]], constant_values=self.line_start) if self.config.window else ids

        if self.tokenizer.is_pretrained:
            ids = started(given[self.name])
            ends = tf.where(tf.not_equal(ids, self._pad), tf.range(tf.shape(ids)[1]) + 1, 1)
            return ids, tf.reduce_max(ends, 1)
        tokens = self.tokenizer.split_tensor(given[self.name])
        ids = self.tokenizer.encode_tensor(self.vocabulary, tokens.flat_values, tables)
        ids = tokens.with_flat_values(ids).to_tensor(self._pad)
        # At least one column, so that no loop in the graph is empty.
        ids = tf.pad(ids, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(ids)[1])]], constant_values=self._pad)
        ids = tf.ensure_shape(ids, [None, None])
        lengths = tf.cast(tokens.row_lengths(), tf.int32) + int(bool(self.config.window))
        return (started(ids), lengths) if self.is_sequence else (ids[:, 0], None)

    def serving_output(self, values: Tensor, lengths: Tensor | None, tables: LookupTables) -> Tensor:
        if self.tokenizer.is_pretrained:
            return (
                values
                if lengths is None
                else tf.where(tf.sequence_mask(lengths, tf.shape(values)[1]), values, self._pad)
            )
        tokens = tables.tokens(self.vocabulary, values)
        if not self.is_sequence:
            return tf.reshape(tokens, [-1])
        if lengths is None:
            lengths = tf.fill(tf.shape(tokens)[:1], tf.shape(tokens)[1])
        return self.tokenizer.join_tensor(tokens, lengths)

    @property
    def serving_note(self) -> str:
        if self.tokenizer.is_pretrained:
            pair = f" of the pair ({self.name}, {self.tokenizer.pair})" if self.tokenizer.pair else ""
            prefix = f" with {self.config.prefix.rstrip() + ' '!r} before the text" if self.config.prefix else ""
            return f"ids{pair}{prefix}, padded with {self._pad}"
        return "" if self.tokenizer.in_graph else 'tokens, padded with ""'

    @property
    def _pad(self) -> int:
        return self.vocabulary.special("pad") if "pad" in self.vocabulary.specials else self.vocabulary.unknown


class TextField(TokenField):
    """Free text, split by the tokenizer that its config names."""

    is_text = True

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return choose(TOKENIZERS, self.config.tokenizer_name, f"{self.key}.tokenizer")(self.config)

    @property
    def specials(self) -> dict[str, str]:
        return dict(SPECIALS)

    @property
    def details(self) -> tuple[Detail, ...]:
        tokenizer = self.tokenizer
        if self.config.answer or tokenizer.pair:
            return ()
        return (WordStarts(),) if tokenizer.is_pretrained else () if tokenizer.learns_subwords else (Spelling(),)

    def column_builder(self) -> ColumnBuilder:
        new_builder = super().column_builder
        return AnswerColumnBuilder(self, new_builder) if self.config.answer else new_builder()

    def encoder(self, examples: Examples) -> Encode:
        encode, sources = super().encoder(examples), (self.column(examples), self.tokenizer, self.vocabulary)
        encoders = {detail.name: cache(partial(detail.encoder, *sources)) for detail in self.details}

        def compute(name: str, rows: np.ndarray) -> np.ndarray:
            return encoders[name]()(rows)

        def encode_with_details(rows: np.ndarray) -> FieldBatch:
            batch = _TextBatch(*encode(rows))
            batch.details = {name: partial(compute, name, rows) for name in encoders}
            return batch

        return encode_with_details

    def join_items(self, items: list[Any], value: Any) -> str:
        if not all(isinstance(item, str) for item in items):
            raise ValueError(f"must be text, not {short_repr(value)}")
        return " ".join(items)

    def decode(self, batch: FieldBatch) -> list[Any]:
        return [self.tokenizer.decode(self.vocabulary, ids) for ids in without_padding(batch)]

    def references(self, examples: Examples) -> list[Any]:
        column, join = self.column(examples), self.tokenizer.join
        if column.others is None:
            return [join(column.tokens(row)) for row in examples.rows]
        return [as_answer(map(join, [column.tokens(row), *column.others.tokens(row)])) for row in examples.rows]


class _TextBatch(FieldBatch):
    details: Mapping[str, Callable[[], np.ndarray]] = MappingProxyType({})


def without_padding(batch: FieldBatch) -> list[Sequence[int]]:
    """The ids of each example."""
    rows = batch.values.reshape(len(batch.values), -1).tolist()
    return rows if batch.lengths is None else [ids[:length] for ids, length in zip(rows, batch.lengths, strict=True)]


def read_vocabulary(folder: Path, name: str, facts: Mapping[str, Any]) -> Vocabulary:
    """The tokens that field `name` saved in a folder, checked against its stored facts."""
    if not (path := folder / f"{name}.txt").is_file():
        raise UserError(f"{path} is missing, and the run's weights mean nothing without it.")
    tokens = path.read_bytes().decode().split("\n")[:-1]
    if len(tokens) != facts["size"]:
        raise UserError(f"{path} has {len(tokens):,} tokens, and the run was trained with {facts['size']:,}.")
    return Vocabulary(facts["owner"], tokens, facts["specials"], facts["listed"])


class _TokenColumnBuilder(ColumnBuilder):
    def __init__(self, field: TokenField) -> None:
        self._field, self._split = field, field.tokenizer.split
        self._types: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])
        self._joined: list[Any] = []
        self._joined_count = 0

    def add(self, value: Any) -> None:
        text = value if isinstance(value, str) else self._as_text(value)
        if not text.isascii():
            text.encode()  # Refuses half a surrogate pair, which JSON can spell and no vocabulary file could hold.
        self._ids.fromlist(list(map(self._types.__getitem__, self._split(text))))
        self._offsets.append(len(self._ids))
        if len(self._types) > MAX_DISTINCT_TOKENS:
            raise ValueError(
                f"has over {MAX_DISTINCT_TOKENS:,} different tokens, which is the limit. "
                "Check its column, or split its words into subwords first"
            )

    def finish(self) -> TokenColumn:
        return TokenColumn(list(self._types), np.asarray(self._ids, np.int32), np.asarray(self._offsets, np.int64))

    def warnings(self) -> list[str]:
        if not self._joined_count:
            return []
        advice = "If each is an example, give it a record of its own"
        if self._field.config.answer:
            advice = 'If they are several references, put each in a list of its own, as in [["Yes"], ["Of course"]]'
        return [
            f"is a list of texts in {self._joined_count:,} of the examples, such as {short_repr(self._joined)}. "
            f"Each list is joined into one text. {advice}."
        ]

    def _as_text(self, value: Any) -> str:
        if value is None:
            return ""
        items = value if isinstance(value, list) else np.ravel(value).tolist()
        items = list(map(_as_builtin, items))
        text = self._field.join_items(items, value)
        if self._field.is_text and len(items) > 1 and are_texts(items):
            self._joined, self._joined_count = self._joined or items, self._joined_count + 1
        return text


def _as_builtin(item: Any) -> Any:
    """Bytes as a string, and a whole number of any type as an int."""
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, bytes):
        return item.decode()
    return int(item) if isinstance(item, float) and item.is_integer() else item
