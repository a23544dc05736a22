"""How long an example, how large a batch and how wide a beam evaluation and prediction can take."""

import math

import numpy as np

from expframe.components import PretrainedEncoder
from expframe.config.decode import DecodeConfig
from expframe.contract import Text
from expframe.core import UserError
from expframe.core.memory import memory_limit, require_memory
from expframe.data.batches import by_length, sorting_lengths, split_long
from expframe.data.columns import Examples
from expframe.data.fields import token_fields
from expframe.data.running_text import Framed, running_text
from expframe.graph import Model
from expframe.graph.session import gpu_memory
from expframe.graph.wiring import DATA
from expframe.huggingface.architecture import Architecture
from expframe.layers.transformer import TransformerSettings
from expframe.sources.huggingface import HuggingFaceGenerator

MAX_DECODED_TOKENS = 250_000
MAX_ATTENDED_TOKENS = 16_384
MAX_BEAM_SIZE = 10_000

# What one batch may hold, padding included. They are fixed, because a loss's last digits depend on the batches.
_BATCH_TOKENS = 64 * 1_024
_BATCH_TOKEN_PAIRS = 64 * 512**2
_BATCH_LOGITS = 2**29
_BATCH_HYPOTHESES = 4_096

# A lower bound: self-attention holds one float32 matrix for each head, as the softmax overwrites the scores.
_BYTES_PER_PAIR = 4


class Capacity:
    """Cuts examples into batches that fit in memory, and refuses an example or a beam that could not."""

    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._model, self._decode, self._hypotheses = model, decode, _hypotheses(model, decode)
        self._attention_heads: dict[str, int] = {}
        for name in model.config.model:
            transformer = transformer_of(model, name)
            for field in _attended_fields(model, name):
                if transformer and not (isinstance(transformer, Architecture) and has_windows(model, field)):
                    self._attention_heads[field] = max(transformer.heads, self._attention_heads.get(field, 0))
        self._positions = _positions(model)
        self._output_tokens = _output_tokens(model)
        self._memory = max(memory_limit(), gpu_memory())

    def too_long(self, examples: Examples) -> dict[int, str]:
        """For each example that is past a limit, by its index: where it is, and what the limit is."""
        return self._too_long(examples, sequence_lengths(self._model, examples))

    def check_lengths(self, examples: Examples) -> None:
        _refuse(self.too_long(examples))

    def batches(self, examples: Examples) -> list[tuple[np.ndarray, bool]]:
        """The indices of each batch, and whether it is one example so long that nothing else should run beside it."""
        lengths = sequence_lengths(self._model, examples)
        _refuse(self._too_long(examples, lengths))
        longest = np.maximum.reduce([np.ones(len(examples), np.int64), *lengths.values()])
        room = np.full(len(examples), _BATCH_HYPOTHESES // self._hypotheses if self._output_tokens else 2**31)
        for name, tokens in lengths.items():
            tokens = np.maximum(tokens, 1).astype(np.int64)
            room = np.minimum(room, _BATCH_TOKENS // tokens)
            if name in self._attention_heads:
                room = np.minimum(room, _BATCH_TOKEN_PAIRS // tokens**2)
            if name in self._output_tokens:
                room = np.minimum(room, _BATCH_LOGITS // (tokens * self._output_tokens[name]))
        whole = by_length(
            sorting_lengths(examples, self._model.fields), np.arange(len(examples)), self._decode.batch_size
        )
        return [(part, not room[part[0]]) for batch in whole for part in split_long(batch, longest, room)]

    def _too_long(self, examples: Examples, lengths: dict[str, np.ndarray]) -> dict[int, str]:
        problems = {}
        for name, tokens in lengths.items():
            limit, whose = self._limit(name, isinstance(examples, Framed))
            for index in np.flatnonzero(tokens > limit).tolist():
                problem = f"field {name} has {tokens[index]:,} tokens, and {whose} is {limit:,}."
                problems[index] = f"{examples.where(index, name)}: {problem}"
        return dict(sorted(problems.items()))

    def _limit(self, field: str, is_framed: bool) -> tuple[float, str]:
        if self._positions is not None:
            # The last token of a window or of a scored line is only predicted.
            return self._positions + is_framed, "the model's limit"
        if not (heads := self._attention_heads.get(field)):
            return MAX_DECODED_TOKENS if self._output_tokens else math.inf, "a decoder's limit"
        if (fitting := math.sqrt(self._memory / (heads * _BYTES_PER_PAIR))) < MAX_ATTENDED_TOKENS:
            return int(fitting), "a Transformer's limit in the memory that this process may use"
        return MAX_ATTENDED_TOKENS, "a Transformer's limit"


def transformer_of(model: Model, name: str) -> TransformerSettings | Architecture | None:
    """What gives a component's `layers` and `heads`, if it is a built-in Transformer or a pretrained one."""
    if isinstance(component := model.config.model[name].create(), TransformerSettings):
        return component
    if isinstance(component, HuggingFaceGenerator):
        return component.describe(model.scope(name)).generator.decoder
    return model.evaluation.outputs[name]["output"].architecture if isinstance(component, PretrainedEncoder) else None


def _positions(model: Model) -> int | None:
    """How many tokens a pretrained language model can read. Its tokenizer cuts nothing, so longer texts are refused."""
    if not (text := running_text(model.fields)):
        return None
    stacks = (transformer_of(model, name) for name in model.config.model)
    positions = min((stack.max_length for stack in stacks if isinstance(stack, Architecture)), default=None)
    if positions and positions < (text.config.window or 0):
        raise UserError(f"{text.key}.window is {text.config.window:,}, and the model reads at most {positions:,}.")
    return positions


def _attended_fields(model: Model, name: str) -> list[str]:
    """The fields at whose positions a component works: one, or the two texts of an encoder-decoder."""
    if issubclass(model.config.model[name].cls, HuggingFaceGenerator):
        return [wire.output for wire in model.wires[name].values() if wire.source == DATA]
    return [field] if (field := model.sequence_field(name)) else []


def has_windows(model: Model, field: str) -> bool:
    """Whether a pretrained encoder reads a field in windows, and so never attends over a whole long text."""
    return isinstance(given := model.inputs[field], Text) and given.has_windows


def sequence_lengths(model: Model, examples: Examples) -> dict[str, np.ndarray]:
    """By field, each example's length in the tokens that the model sees, which may be subwords."""
    fields = (field for name, field in token_fields(model.fields).items() if name in examples.columns)
    return {field.name: field.ids(examples).lengths[examples.rows] for field in fields if field.is_sequence}


def check_search(model: Model, decode: DecodeConfig) -> None:
    """Refuses a beam search that no batch size would make possible. Other models ignore these settings."""
    if not (tokens := max(_output_tokens(model).values(), default=0)):
        return
    size = _hypotheses(model, decode)
    for key, value in (("n_best", decode.n_best), ("beam_size", size)):
        if value > MAX_BEAM_SIZE:
            raise UserError(f"decode.{key} is {value:,}, and the limit is {MAX_BEAM_SIZE:,}. Lower it.")
    # Each hypothesis has the probability of every token, and a score and an id for each of its candidates.
    needed = 4 * size * (tokens + 2 * min(size, tokens))
    require_memory(needed, f"decode.{'n_best' if decode.samples else 'beam_size'}={size}", "Lower it.", gpu_memory())


def _hypotheses(model: Model, decode: DecodeConfig) -> int:
    """The most texts that a search of the model holds for one input."""
    return max(model.decoding(name, decode).hypotheses for name in model.config.model)


def _output_tokens(model: Model) -> dict[str, int]:
    """The size of the vocabulary of each text that the model writes."""
    fields = token_fields(model.fields).values()
    return {field.name: len(field.vocabulary) for field in fields if field.is_text and field.config.answer}


def _refuse(problems: dict[int, str]) -> None:
    if problems:
        others = f", and the {len(problems) - 1:,} more like it" if len(problems) > 1 else ""
        raise UserError(f"{next(iter(problems.values()))} Split, shorten or remove it{others}.")
