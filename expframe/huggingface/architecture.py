"""The families of encoder, each as settings of one Transformer block and a table of its tensors' names."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, cast

from expframe.config.structure import Bounds, Count, Fraction, Natural, Positive, structure
from expframe.core import UserError, listing, naming_key
from expframe.huggingface.model_files import CONFIG, ModelFiles

MAX_LAYERS = 1_000
MAX_DISTANCE = 100_000
DROPOUT_PLACES = ("input", "attention", "residual", "feed_forward", "inner", "final")

Activation = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh", "sigmoid", "linear"]

_ACTIVATION_SYNONYMS = {
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh"),
    "gelu_python": "gelu",
    "swish": "silu",
}


@dataclass(frozen=True)
class Rotary:
    """The rotary position encoding of one layer's attention."""

    theta: Positive
    window: Natural | None = None
    """How far a token sees to each side. By default, without limit."""


@dataclass(frozen=True)
class Architecture:
    """What a model's config.json says of an encoder or a decoder, in the same terms for every family."""

    family: str
    """The config's `model_type`."""
    rows: Count
    """Of the token table, which may be longer than the vocabulary."""
    width: Count
    layers: Count
    heads: Count
    inner_width: Count
    positions: Count
    activation: Activation
    epsilon: Positive
    input_dropout: Fraction
    attention_dropout: Fraction
    """On the attention weights."""
    residual_dropout: Fraction
    """On the result of attention."""
    feed_forward_dropout: Fraction | None = None
    """On the result of the feed-forward block. None, here and below, is for a family that has no dropout there."""
    inner_dropout: Fraction | None = None
    final_dropout: Fraction | None = None
    classifier_dropout: Fraction = 0.0
    classifier_activation: Activation = "tanh"
    classifier_norm: bool = False
    head_size: Count | None = None
    """By default, the width over the number of heads."""
    causal: bool = False
    """Whether a token sees only those before it."""
    types: Natural = 0
    """The rows of the table of token types, which tell the two texts of a pair apart."""
    position_encoding: Literal["learned", "sinusoidal"] | None = "learned"
    """What is added to each token's row."""
    first_position: Natural = 0
    """The first token's row in the table of positions."""
    padding_id: Natural | None = None
    """If set, this token is not counted as a position, and takes the row before the first."""
    relative_buckets: Annotated[int, Bounds(at_least=0, below=MAX_DISTANCE)] = 0
    """The rows of a table of attention biases by distance, which all layers share."""
    relative_distance: Annotated[int, Bounds(at_least=1, below=MAX_DISTANCE)] = 128
    """From this distance on, all share one of those rows."""
    rotary: tuple[Rotary, ...] = ()
    """For each layer."""
    scaled_embeddings: bool = False
    """Whether a token's row is multiplied by the root of the width."""
    scaled_scores: bool = True
    """Whether attention's scores are divided by the root of the head size."""
    input_norm: bool = True
    pre_norm: bool = False
    rms_norm: bool = False
    """Whether a norm leaves the mean as it is."""
    fused_attention: bool = False
    """Whether one matrix gives queries, keys and values."""
    gate: Literal["fused", "separate"] | None = None
    """If the feed-forward block is a gated linear unit: whether one matrix gives both its halves."""
    attention_bias: bool = True
    feed_forward_bias: bool = True
    norm_bias: bool = True

    def __post_init__(self) -> None:
        if self.layers > MAX_LAYERS:
            raise ValueError(f"it has more than {MAX_LAYERS:,} layers.")
        if self.attention_width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}.")
        if self.rotary and len(self.rotary) != self.layers:
            raise ValueError(f"it gives the types of {len(self.rotary)} layers, and has {self.layers}.")
        if self.relative_buckets and not 4 <= self.relative_buckets < 2 * self.relative_distance:
            raise ValueError(f"{self.relative_buckets} buckets do not suit distances up to {self.relative_distance}.")

    @classmethod
    def read(cls, files: ModelFiles) -> "Architecture":
        with files.explaining_damage(CONFIG):
            config = read_config(files, FAMILIES, "encoders")
            if config.get("is_decoder"):
                raise ValueError("it sets is_decoder, and only plain encoders can be loaded")
            if int(config.get("num_hidden_layers", 0)) > MAX_LAYERS:
                raise ValueError(f"it has more than {MAX_LAYERS:,} layers")
            settings = FAMILIES[family := config["model_type"]].settings(config)
            for key in settings.keys() & {"activation", "classifier_activation"}:
                settings[key] = activation_name(settings[key])
        with naming_key(f"{CONFIG} of {files.location}"):
            return structure(cls, {"family": family, **settings})

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.width

    def with_dropout(self, rate: float | Literal["auto"]) -> "Architecture":
        """With one rate for every dropout in its layers. `auto` keeps its own."""
        keys = [] if rate == "auto" else [f"{place}_dropout" for place in DROPOUT_PLACES]
        return replace(self, **cast(Any, {key: rate for key in keys if getattr(self, key) is not None}))

    def tensor_name(self, variable: str) -> str:
        """What a model without a head calls one of our variables, such as `layer0/attention/query/kernel`."""
        part, _, role = variable.rpartition("/") if "/" in variable else (variable, "", "")
        family, layer = FAMILIES[self.family], re.fullmatch(r"layer(\d+)/(.*)", part)
        module = f"{family.layer}.{layer[1]}.{family.names[layer[2]]}" if layer else family.names[part]
        return f"{module}.{'bias' if role == 'bias' else 'weight'}"


def read_config(files: ModelFiles, families: Collection[str], kind: str) -> Mapping[str, Any]:
    """The config.json of a model of one of these families, which messages call the `kind` that can be loaded."""
    config = files.json(CONFIG)
    if (family := config.get("model_type")) not in families:
        raise UserError(
            f"{files.location} is {f'a model of type {family}' if family else 'of no known type'}. The "
            f"{kind} that can be loaded are of these: {listing(families)}."
        )
    if config.get("auto_map"):
        raise UserError(f"{files.location} needs Python code of its own (auto_map), which is never run.")
    for key in ("add_cross_attention", "quantization_config"):
        if config.get(key):
            raise ValueError(f"it sets {key}, and only plain {kind} can be loaded")
    return config


def activation_name(name: str) -> str:
    return _ACTIVATION_SYNONYMS.get(name, name)


_Config = Mapping[str, Any]


@dataclass(frozen=True)
class Family:
    title: str
    settings: Callable[[_Config], dict[str, Any]]
    """From config.json to the fields of `Architecture`. A key that the config omits has transformers' default."""
    layer: str
    """What comes before a layer's number in the names of its modules."""
    names: Mapping[str, str]
    """The module that holds each part of the encoder, or of a layer."""


def _sizes(config: _Config) -> dict[str, Any]:
    return {
        "rows": config["vocab_size"],
        "width": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "inner_width": config["intermediate_size"],
        "positions": config["max_position_embeddings"],
    }


def _bert(config: _Config) -> dict[str, Any]:
    if (positions := config.get("position_embedding_type", "absolute")) != "absolute":
        raise ValueError(f"its position_embedding_type is {positions}, and only absolute can be loaded")
    dropout, classifier_dropout = config.get("hidden_dropout_prob", 0.1), config.get("classifier_dropout")
    return _sizes(config) | {
        "activation": config.get("hidden_act", "gelu"),
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "input_dropout": dropout,
        "attention_dropout": config.get("attention_probs_dropout_prob", 0.1),
        "residual_dropout": dropout,
        "feed_forward_dropout": dropout,
        "classifier_dropout": dropout if classifier_dropout is None else classifier_dropout,
        "types": config.get("type_vocab_size", 2),
    }


def _roberta(config: _Config) -> dict[str, Any]:
    padding = config.get("pad_token_id", 1)
    return _bert(config) | {"padding_id": padding, "first_position": padding + 1}


def _mpnet(config: _Config) -> dict[str, Any]:
    # transformers sorts distances into 32 buckets, however many rows the config gives their table.
    if (buckets := config.get("relative_attention_num_buckets", 32)) != 32:
        raise ValueError(f"its relative_attention_num_buckets is {buckets}, and only 32 can be loaded")
    return _bert(config) | {"types": 0, "padding_id": 1, "first_position": 2, "relative_buckets": buckets}


def _distilbert(config: _Config) -> dict[str, Any]:
    return {
        "rows": config["vocab_size"],
        "width": config["dim"],
        "layers": config["n_layers"],
        "heads": config["n_heads"],
        "inner_width": config["hidden_dim"],
        "positions": config["max_position_embeddings"],
        "activation": config.get("activation", "gelu"),
        "epsilon": 1e-12,
        "input_dropout": config.get("dropout", 0.1),
        "attention_dropout": config.get("attention_dropout", 0.1),
        "residual_dropout": config.get("dropout", 0.1),
        "feed_forward_dropout": config.get("dropout", 0.1),
        "classifier_dropout": config.get("seq_classif_dropout", 0.2),
        "classifier_activation": "relu",
    }


def _modernbert(config: _Config) -> dict[str, Any]:
    every = config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types") or [
        "sliding_attention" if layer % every else "full_attention" for layer in range(config["num_hidden_layers"])
    ]
    rotary = {
        "full_attention": {"theta": config.get("global_rope_theta", 160_000)},
        "sliding_attention": {
            "theta": config.get("local_rope_theta", 10_000) or config["global_rope_theta"],
            "window": config.get("local_attention", 128) // 2,
        },
    }
    for kind, settings in rotary.items():
        rope = (config.get("rope_parameters") or {}).get(kind) or {}
        if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
            raise ValueError("its rotary positions are scaled, and only plain ones can be loaded")
        settings["theta"] = rope.get("rope_theta", settings["theta"])
    return _sizes(config) | {
        "activation": config.get("hidden_activation", "gelu"),
        "epsilon": config.get("norm_eps", 1e-5),
        "input_dropout": config.get("embedding_dropout", 0),
        "attention_dropout": config.get("attention_dropout", 0),
        "residual_dropout": config.get("attention_dropout", 0),
        "classifier_dropout": config.get("classifier_dropout", 0),
        "classifier_activation": config.get("classifier_activation", "gelu"),
        "classifier_norm": True,
        "rotary": [rotary[kind] for kind in kinds],
        "pre_norm": True,
        "fused_attention": True,
        "position_encoding": None,
        "gate": "fused",
        "inner_dropout": config.get("mlp_dropout", 0),
        "attention_bias": config.get("attention_bias", False),
        "feed_forward_bias": config.get("mlp_bias", False),
        "norm_bias": config.get("norm_bias", False),
    }


_BERT_NAMES = {
    "table": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "input/norm": "embeddings.LayerNorm",
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention/norm": "attention.output.LayerNorm",
    "feed_forward/inner": "intermediate.dense",
    "feed_forward/output": "output.dense",
    "feed_forward/norm": "output.LayerNorm",
}
_DISTILBERT_NAMES = _BERT_NAMES | {
    "attention/query": "attention.q_lin",
    "attention/key": "attention.k_lin",
    "attention/value": "attention.v_lin",
    "attention/output": "attention.out_lin",
    "attention/norm": "sa_layer_norm",
    "feed_forward/inner": "ffn.lin1",
    "feed_forward/output": "ffn.lin2",
    "feed_forward/norm": "output_layer_norm",
}
_MPNET_NAMES = _BERT_NAMES | {
    "relative_bias": "encoder.relative_attention_bias",
    "attention/query": "attention.attn.q",
    "attention/key": "attention.attn.k",
    "attention/value": "attention.attn.v",
    "attention/output": "attention.attn.o",
    "attention/norm": "attention.LayerNorm",
}
_MODERNBERT_NAMES = {
    "table": "embeddings.tok_embeddings",
    "input/norm": "embeddings.norm",
    "norm": "final_norm",
    "attention/query_key_value": "attn.Wqkv",
    "attention/output": "attn.Wo",
    "attention/norm": "attn_norm",
    "feed_forward/inner": "mlp.Wi",
    "feed_forward/output": "mlp.Wo",
    "feed_forward/norm": "mlp_norm",
}

FAMILIES = {
    "bert": Family("BERT", _bert, "encoder.layer", _BERT_NAMES),
    "distilbert": Family("DistilBERT", _distilbert, "transformer.layer", _DISTILBERT_NAMES),
    "roberta": Family("RoBERTa", _roberta, "encoder.layer", _BERT_NAMES),
    "xlm-roberta": Family("XLM-R", _roberta, "encoder.layer", _BERT_NAMES),
    "mpnet": Family("MPNet", _mpnet, "encoder.layer", _MPNET_NAMES),
    "modernbert": Family("ModernBERT", _modernbert, "layers", _MODERNBERT_NAMES),
}
"""By the `model_type` of config.json."""
