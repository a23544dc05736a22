"""How a model is meant to generate text, as its generation_config.json says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from expframe.config.decode import DecodeConfig, Decoding
from expframe.config.structure import structure
from expframe.core import naming_key
from expframe.huggingface.model_files import CONFIG, ModelFiles

GENERATION_CONFIG = "generation_config.json"

# Their keys, and ours that mean the same.
_SAME = {
    "num_beams": "beam_size",
    "length_penalty": "length_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "do_sample": "sample",
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
}
_BEAM_KEYS, _SAMPLING_KEYS = {"beam_size", "length_penalty"}, {"temperature", "top_k", "top_p"}
# Keys that would change the text and have no counterpart here, with the value at which each does nothing.
_UNSUPPORTED = {
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "typical_p", "num_beam_groups"), 1),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "min_p", "epsilon_cutoff", "eta_cutoff", "penalty_alpha"), 0),
    **dict.fromkeys(("begin_suppress_tokens", "sequence_bias", "exponential_decay_length_penalty"), None),
}
SEARCH_KEYS = {
    *_SAME,
    *_UNSUPPORTED,
    *("min_length", "max_length", "early_stopping", "bad_words_ids", "suppress_tokens", "forced_bos_token_id"),
}
"""The keys of generation_config.json that older models have in config.json."""


@dataclass(frozen=True)
class Generation:
    start: tuple[int, ...]
    """The tokens that the decoder reads before it writes: its start token, and any that is forced after it."""
    end: int
    never: tuple[int, ...]
    """The tokens that it may not write."""
    defaults: Mapping[str, Any]
    """For the keys of `decode`."""
    ignored: tuple[str, ...]
    """The keys that ask for something that cannot be done."""

    @classmethod
    def read(cls, files: ModelFiles, rows: int) -> "Generation":
        """Older models have these settings in config.json. `rows` is the number of the model's tokens."""
        config, name = files.json(CONFIG), GENERATION_CONFIG if files.json(GENERATION_CONFIG, {}) else CONFIG
        with files.explaining_damage(name):
            given = {key: value for key, value in files.json(name).items() if value is not None}
            if given.get("temperature") == 0:  # A common way to ask for a search.
                given |= {"do_sample": False, "temperature": 1.0}
            ids = {key: value for key, value in config.items() if value is not None} | given
            first = ids["decoder_start_token_id"] if "decoder_start_token_id" in ids else ids["bos_token_id"]
            start = first, *_as_list(given.get("forced_bos_token_id", []))
            (end, *other_ends), phrases = _as_list(ids["eos_token_id"]), given.get("bad_words_ids", [])
            never = {*given.get("suppress_tokens", []), *(phrase[0] for phrase in phrases if len(phrase) == 1)} - {end}
            for token in (*start, end, *never):
                if not (isinstance(token, int) and 0 <= token < rows):
                    raise ValueError(f"it names the token {token!r}, and the model's are 0 to {rows - 1:,}")
            defaults = _lengths(given, len(start)) | {ours: given[key] for key, ours in _SAME.items() if key in given}
            ignored = [key for key, neutral in _UNSUPPORTED.items() if (given.get(key) or neutral) != neutral]
            ignored += ["bad_words_ids of several tokens"] if any(len(phrase) > 1 for phrase in phrases) else []
            ignored += ["all but the first eos_token_id"] if other_ends else []
        with naming_key(f"{name} of {files.location}"):
            structure(DecodeConfig, defaults)
        return cls(start, end, tuple(sorted(never)), defaults, tuple(ignored))

    def as_config(self, decode: DecodeConfig) -> dict[str, Any]:
        """The tokens and settings of a generation_config.json that searches as `decode` does with this model."""
        resolved, plain, (first, *forced) = decode.resolve(self.defaults), Decoding(), self.start
        unused = _BEAM_KEYS if resolved.sample else _SAMPLING_KEYS
        # top_k is always written for sampling, as transformers' default is 50.
        changed = {key for key, value in vars(resolved).items() if value != getattr(plain, key) or key == "top_k"}
        config = {key: getattr(resolved, ours) for key, ours in _SAME.items() if ours in changed - unused}
        for bound in ("min", "max"):
            if length := getattr(resolved, f"{bound}_length"):
                config[f"{bound}_new_tokens"] = length + len(forced)
        config |= {"forced_bos_token_id": forced[0]} if forced else {}
        config |= {"suppress_tokens": list(self.never)} if self.never else {}
        return config | {"decoder_start_token_id": first, "eos_token_id": self.end}


def _lengths(given: Mapping[str, Any], start: int) -> dict[str, int]:
    """Our lengths count only the text. Theirs count forced tokens too and, unless they say `new`, the first."""
    lengths = {}
    for bound, least, end in (("min", 0, False), ("max", 1, "forced_eos_token_id" in given)):
        for key, before in ((f"{bound}_length", start), (f"{bound}_new_tokens", start - 1)):
            if key in given:
                lengths[f"{bound}_length"] = max(least, given[key] - before - end)
    return lengths


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
