"""The schema of `decode`, and the settings that a search runs with once the model has supplied its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from expframe.config.structure import Bounds, Count, Natural, NonNegative, Positive


@dataclass(frozen=True)
class DecodeConfig:
    """How text is generated for the test set and in prediction. Evaluation during training is always greedy."""

    beam_size: Count | None = None
    """Hypotheses kept for each sentence. By default a pretrained model's own, or else 1, which is greedy search."""
    length_penalty: NonNegative | None = None
    """Hypotheses are ranked by log-probability over length to this power. By default the model's own, or else 1."""
    max_length: Count | None = None
    """The most tokens in an output. By default the model's own; or else twice the input's and ten more, or five times
    that for characters. A language model adds 50."""
    min_length: Natural | None = None
    """The fewest tokens in an output, unless `max_length` is lower. By default the model's own, or else 0."""
    no_repeat_ngram_size: Annotated[int, Bounds(at_least=0, below=1_000)] | None = None
    """No run of this many tokens occurs twice in an output. By default the model's own, or else 0, which allows all."""
    sample: bool | None = None
    """Draw each token at random, in place of beam search. Setting `temperature`, `top_k` or `top_p` turns it on."""
    temperature: Positive | None = None
    """In sampling, logits are divided by this. By default the model's own, or else 1."""
    top_k: Natural | None = None
    """Sample from this many of the likeliest tokens. By default the model's own, or else 0, which keeps all."""
    top_p: Positive | None = None
    """Sample from the fewest likeliest tokens that hold this much probability. By default the model's own, or 1."""
    seed: Annotated[int, Bounds(at_least=0, below=2**32)] = 0
    """Seeds sampling."""
    batch_size: Count = 64
    """Examples decoded together."""
    n_best: Count = 1
    """Predictions for each input, best first: up to `beam_size` texts, that many samples, or the likeliest classes."""
    scores: bool = False
    """Give each prediction's log-probability too."""

    def __post_init__(self) -> None:
        if (self.top_p or 1) > 1:
            raise ValueError(f"`top_p` is a probability, so it must be at most 1, not {self.top_p:g}.")

    @property
    def samples(self) -> bool | None:
        """Whether these settings ask for sampling or for a search. None leaves that to the model."""
        if self.sample is not None:
            return self.sample
        if (self.temperature, self.top_k, self.top_p) != (None, None, None):
            return True
        return False if self.beam_size else None

    def resolve(self, defaults: Mapping[str, Any]) -> "Decoding":
        """Fills in what is not set, from a model's own `defaults` and then from ours."""
        given = {key: value for key, value in (vars(self) | {"sample": self.samples}).items() if value is not None}
        return Decoding(**{**defaults, **given})


@dataclass(frozen=True)
class Decoding(DecodeConfig):
    """`decode` with a value for every setting, except that `max_length` may depend on the input."""

    beam_size: int = 1
    length_penalty: float = 1.0
    min_length: int = 0
    no_repeat_ngram_size: int = 0
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    @property
    def hypotheses(self) -> int:
        """How many texts a search holds for each input."""
        return self.n_best if self.sample else self.beam_size
