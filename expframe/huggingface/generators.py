"""The families that write text, each as settings of the encoders' block and a table of its tensors' names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from expframe.config.structure import Natural, Positive, structure
from expframe.core import naming_key
from expframe.huggingface.architecture import DROPOUT_PLACES, Architecture, activation_name, read_config
from expframe.huggingface.model_files import CONFIG, ModelFiles

UNLIMITED = 10**6
"""The positions of a model that has only relative ones."""
OUTPUT_TABLE, OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"

_Config = Mapping[str, Any]


@dataclass(frozen=True)
class Generator:
    """What the config.json of a model that writes text says, in the same terms for every family."""

    family: str
    decoder: Architecture
    encoder: Architecture | None = None
    """A language model has none."""
    tied: bool = True
    """Whether the table of tokens is the output layer too."""
    output_scale: Positive = 1.0
    """A factor on the vectors before the output layer."""
    output_bias: bool = False
    padding_id: Natural | None = None
    """A token whose row learns nothing from being read. Marian starts each answer from it."""

    @classmethod
    def read(cls, files: ModelFiles) -> "Generator":
        with files.explaining_damage(CONFIG):
            config = read_config(files, GENERATORS, "models that write text")
            settings = GENERATORS[family := config["model_type"]].settings(config)
            for stack in settings.keys() & {"encoder", "decoder"}:
                settings[stack] |= {"family": family, "causal": stack == "decoder"}
        with naming_key(f"{CONFIG} of {files.location}"):
            return structure(cls, {"family": family, **settings})

    @property
    def decoder_prefix(self) -> str:
        """What the names of the decoder's variables begin with."""
        return "decoder/" if self.encoder else ""

    def with_dropout(self, rate: float | Literal["auto"]) -> "Generator":
        encoder = self.encoder and self.encoder.with_dropout(rate)
        return replace(self, encoder=encoder, decoder=self.decoder.with_dropout(rate))

    def tensor_name(self, variable: str) -> str:
        """What a model without its output layer calls one of our variables, such as `decoder/norm/gain`."""
        family = GENERATORS[self.family]
        own = {"table": f"{family.table}.weight", "output_table": OUTPUT_TABLE, "output_bias": OUTPUT_BIAS}
        if variable in own:
            return own[variable]
        found = re.fullmatch(r"(?:(encoder|decoder)/)?(?:layer(\d+)/)?(.*?)(?:/(kernel|gain|bias))?", variable)
        assert found
        stack, layer, part, role = found.groups()
        part = part.replace("inner", "gated") if self.decoder.gate else part
        module = family.names.get(f"{stack}/{part}") or family.names[part]
        path = [stack, layer and f"{family.layer}.{layer}", module, "bias" if role == "bias" else "weight"]
        return ".".join(filter(None, path))


@dataclass(frozen=True)
class GeneratorFamily:
    title: str
    settings: Callable[[_Config], dict[str, Any]]
    """From config.json to the fields of `Generator`. A key that the config omits has transformers' default."""
    model_class: str
    """The class of transformers that has the output layer."""
    prefix: str
    """What that class puts before the names of all other tensors."""
    table: str
    layer: str
    """What comes before a layer's number in the names of its modules."""
    names: Mapping[str, str]
    """The module that holds each part of a stack, or of a layer. A key may name the stack too."""
    transposes: bool = True
    """Whether it stores a kernel as [outputs, inputs]."""


def _t5(config: _Config) -> dict[str, Any]:
    projection, dropout = config.get("feed_forward_proj", "relu"), config.get("dropout_rate", 0.1)
    stack = {
        "rows": config["vocab_size"],
        "width": config["d_model"],
        "heads": config["num_heads"],
        "head_size": config["d_kv"],
        "inner_width": config["d_ff"],
        "positions": UNLIMITED,
        "position_encoding": None,
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "relative_distance": config.get("relative_attention_max_distance", 128),
        "activation": "gelu_tanh" if projection == "gated-gelu" else activation_name(projection.removeprefix("gated-")),
        "gate": "separate" if projection.startswith("gated-") else None,
        "epsilon": config.get("layer_norm_epsilon", 1e-6),
        **{f"{place}_dropout": dropout for place in DROPOUT_PLACES},
        **dict.fromkeys(("pre_norm", "rms_norm"), True),
        **dict.fromkeys(("input_norm", "scaled_scores", "attention_bias", "feed_forward_bias", "norm_bias"), False),
    }
    # transformers 5 calls every T5 tied, and keeps what that used to mean under another key.
    tied = config.get("scale_decoder_outputs", True) and config.get("tie_word_embeddings", True)
    return {
        "encoder": stack | {"layers": config["num_layers"]},
        "decoder": stack | {"layers": config.get("num_decoder_layers") or config["num_layers"]},
        "tied": tied,
        "output_scale": config["d_model"] ** -0.5 if config.get("scale_decoder_outputs", tied) else 1,
    }


def _bart(config: _Config) -> dict[str, Any]:
    # Its table of positions begins with two rows that are never used.
    return _bart_stacks(config, {"positions": config["max_position_embeddings"] + 2, "first_position": 2})


def _marian(config: _Config) -> dict[str, Any]:
    if not config.get("share_encoder_decoder_embeddings", True):
        raise ValueError("its encoder and decoder have separate vocabularies, and only a shared one can be loaded")
    own = {"positions": config["max_position_embeddings"], "position_encoding": "sinusoidal", "input_norm": False}
    return _bart_stacks(config, own) | {"padding_id": config.get("pad_token_id")}


def _bart_stacks(config: _Config, own: dict[str, Any]) -> dict[str, Any]:
    shared = own | {
        "rows": config["vocab_size"],
        "width": config["d_model"],
        "activation": activation_name(config.get("activation_function", "gelu")),
        "epsilon": 1e-5,
        "scaled_embeddings": config.get("scale_embedding", False),
        **{f"{place}_dropout": config.get("dropout", 0.1) for place in ("input", "residual", "feed_forward")},
        "attention_dropout": config.get("attention_dropout", 0),
        "inner_dropout": config.get("activation_dropout", 0),
    }
    sizes = {"layers": "layers", "heads": "attention_heads", "inner_width": "ffn_dim"}
    stacks = {
        stack: shared | {ours: config[f"{stack}_{key}"] for ours, key in sizes.items()}
        for stack in ("encoder", "decoder")
    }
    return {**stacks, "tied": config.get("tie_word_embeddings", True), "output_bias": True}


def _gpt2(config: _Config) -> dict[str, Any]:
    if config.get("scale_attn_by_inverse_layer_idx"):
        raise ValueError("it sets scale_attn_by_inverse_layer_idx, which cannot be loaded")
    decoder = {
        "rows": config["vocab_size"],
        "width": config["n_embd"],
        "layers": config["n_layer"],
        "heads": config["n_head"],
        "inner_width": config.get("n_inner") or 4 * config["n_embd"],
        "positions": config["n_positions"],
        "activation": activation_name(config.get("activation_function", "gelu_new")),
        "epsilon": config.get("layer_norm_epsilon", 1e-5),
        "input_dropout": config.get("embd_pdrop", 0.1),
        "attention_dropout": config.get("attn_pdrop", 0.1),
        **dict.fromkeys(("residual_dropout", "feed_forward_dropout"), config.get("resid_pdrop", 0.1)),
        "scaled_scores": config.get("scale_attn_weights", True),
        "pre_norm": True,
        "input_norm": False,
        "fused_attention": True,
    }
    return {"decoder": decoder, "tied": config.get("tie_word_embeddings", True)}


def _attention_names(ours: str, module: str, parts: str) -> dict[str, str]:
    pairs = zip(("query", "key", "value", "output"), parts.split(), strict=True)
    return {f"{ours}/{role}": f"{module}.{part}" for role, part in pairs}


def _t5_feed_forward(stack: str, place: int) -> dict[str, str]:
    matrices = {"inner": "wi", "gated": "wi_0", "gate": "wi_1", "output": "wo"}
    modules = {"norm": "layer_norm"} | {part: f"DenseReluDense.{name}" for part, name in matrices.items()}
    return {f"{stack}/feed_forward/{part}": f"layer.{place}.{module}" for part, module in modules.items()}


_T5_NAMES = {
    "relative_bias": "block.0.layer.0.SelfAttention.relative_attention_bias",
    "norm": "final_layer_norm",
    **_attention_names("attention", "layer.0.SelfAttention", "q k v o"),
    "attention/norm": "layer.0.layer_norm",
    **_attention_names("cross_attention", "layer.1.EncDecAttention", "q k v o"),
    "cross_attention/norm": "layer.1.layer_norm",
    **_t5_feed_forward("encoder", 1),
    **_t5_feed_forward("decoder", 2),
}
_BART_NAMES = {
    "positions": "embed_positions",
    "input/norm": "layernorm_embedding",
    **_attention_names("attention", "self_attn", "q_proj k_proj v_proj out_proj"),
    "attention/norm": "self_attn_layer_norm",
    **_attention_names("cross_attention", "encoder_attn", "q_proj k_proj v_proj out_proj"),
    "cross_attention/norm": "encoder_attn_layer_norm",
    "feed_forward/inner": "fc1",
    "feed_forward/output": "fc2",
    "feed_forward/norm": "final_layer_norm",
}
_GPT2_NAMES = {
    "positions": "wpe",
    "norm": "ln_f",
    "attention/query_key_value": "attn.c_attn",
    "attention/output": "attn.c_proj",
    "attention/norm": "ln_1",
    "feed_forward/inner": "mlp.c_fc",
    "feed_forward/output": "mlp.c_proj",
    "feed_forward/norm": "ln_2",
}

GENERATORS = {
    "t5": GeneratorFamily("T5", _t5, "T5ForConditionalGeneration", "", "shared", "block", _T5_NAMES),
    "bart": GeneratorFamily("BART", _bart, "BartForConditionalGeneration", "model.", "shared", "layers", _BART_NAMES),
    "marian": GeneratorFamily("Marian", _marian, "MarianMTModel", "model.", "shared", "layers", _BART_NAMES),
    "gpt2": GeneratorFamily("GPT-2", _gpt2, "GPT2LMHeadModel", "transformer.", "wte", "h", _GPT2_NAMES, False),
}
"""By the `model_type` of config.json."""
