"""The schema of a whole config. The docstrings of the fields, here and in the sections' modules, are its reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from expframe.config.cluster import ClusterConfig
from expframe.config.data import DataConfig, FieldConfig, PretrainedTokenizerConfig
from expframe.config.decode import DecodeConfig
from expframe.config.model import ComponentConfig
from expframe.config.optimizer import OptimizerConfig
from expframe.config.structure import Bounds, Count, Natural, NonNegative, Plugin
from expframe.core import suggest

LOSS = "loss"

# The keys that only some modes take, and those modes.
MODE_ARGUMENTS = {
    "input": ("predict", "score", "inspect", "report", "compare"),
    "output": ("predict", "score", "evaluate", "export", "report", "compare"),
    "predictions": ("evaluate",),
    "checkpoint": ("predict", "score", "evaluate", "export", "compare", "serve"),
    "ensemble": ("predict", "score", "evaluate", "serve"),
    "split": ("evaluate", "compare"),
    "component": ("predict", "export"),
    "format": ("predict", "export"),
    "binary": ("export",),
    "word": ("inspect",),
    "word_list": ("inspect",),
    "host": ("serve",),
    "port": ("serve",),
    "max_request_bytes": ("serve",),
    "max_request_seconds": ("serve",),
    "clear": ("cache",),
}

Mode = Literal[
    "train",
    "evaluate",
    "predict",
    "score",
    "export",
    "serve",
    "plan",
    "inspect",
    "report",
    "compare",
    "reproduce",
    "cache",
]


@dataclass(frozen=True)
class TrainConfig:
    """How long to train, on what batches, and how often to evaluate and save."""

    steps: Natural | None = None
    """Stop after this many steps in total. It takes precedence over `epochs`."""
    epochs: Natural | None = 10
    """Stop after this many passes over the data in total."""
    batch_size: Count = 64
    """Examples in a batch."""
    batch_tokens: Count | None = None
    """Fill each batch to this many tokens in its longest field, padding included, in place of `batch_size`."""
    accumulate: Count = 1
    """Batches in a step. Their gradients are computed in turn and averaged, as if they were one batch."""
    r_drop: NonNegative = 0.0
    """R-Drop: put each example into its batch twice, and add this times the symmetric KL divergence between its two
    predictions to the loss. It needs dropout, and doubles the time of a step."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """The type in which weights are multiplied, in training and prediction. `auto` is bfloat16 if the device on which
    the run begins has instructions for it."""
    cache_frozen: bool | Literal["auto"] = "auto"
    """Compute the frozen start of the model once for each example. `auto` does where that clearly saves time."""
    eval_every: Count | None = None
    """Steps between evaluations on the dev set. By default, an epoch."""
    monitor: str = LOSS
    """The dev metric for the best checkpoint, early stopping and plateaus: `loss`, or a name in `metrics`."""
    patience: Count | None = None
    """Stop early after this many evaluations in a row without a new best. By default, never."""
    checkpoint_every: Count = 500
    """Steps between checkpoints. One is also written at the start, at each new best and on stopping."""
    keep_last: Count = 3
    """How many of the newest checkpoints to keep, besides the best."""
    profile: bool = False
    """Write a trace of the eleventh step that this command trains to the run's `profile` folder."""

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise ValueError("give `steps` or `epochs`.")


@dataclass(frozen=True)
class Average:
    """Checkpoint averaging, as in `checkpoint.average=5`."""

    average: Count
    """Take the mean of the weights in this many of the newest checkpoints."""


CheckpointChoice = Literal["best", "last"] | Natural | Average


@dataclass(frozen=True)
class LoggingConfig:
    """What training records and shows."""

    every: Count = 50
    """Steps between records of the training loss."""
    tensorboard: bool = True
    """Write TensorBoard events too."""
    samples: Natural = 3
    """How many predictions to show at the end."""
    mlflow: bool | str = False
    """Send the settings, metrics and report to MLflow: a tracking URI, or `true` for MLflow's own default."""

    def __post_init__(self) -> None:
        if str(self.mlflow).strip().lower() in ("", "yes", "no", "on", "off", "none"):
            raise ValueError(f"`mlflow` must be a tracking URI, true or false, not {self.mlflow!r}.")


@dataclass(frozen=True)
class MetricConfig(Plugin):
    """An entry of `metrics`: a metric's class and its settings."""

    method = "__call__"

    head: str | None = None
    """The head whose predictions it scores. By default, the one that predicts."""


class HookConfig(Plugin):
    """An entry of `hooks`: a hook's class and its settings."""

    method = "after_run"


@dataclass(frozen=True)
class Config:
    """Everything that a command can set. Constructing it runs the checks that involve several sections."""

    mode: Mode = "train"
    """What the command does."""
    name: str = "experiment"
    """The folder under `runs_root` that holds this experiment's runs. By default, the name of its file."""
    seed: Annotated[int, Bounds(at_least=0, below=2**32)] = 0
    """Seeds the initial weights, the batch order and dropout."""
    runs_root: str = "outputs"
    """The folder that holds all runs."""
    config_dir: str | None = None
    """A folder of YAML files that extend the built-in ones. By default `conf`, if the working folder has one."""
    config_name: str | None = None
    """A primary config in that folder, as `--config-name` names it."""
    now: str | None = None
    """The time that `${now:}` gives, such as 2031-05-17T09:30:00. By default, when the command began."""
    run_dir: str | None = None
    """The run's folder, in place of the one derived from the overrides."""
    restart: bool = False
    """Move the existing run aside and start again."""
    fork_from: str | None = None
    """Begin a new run from this run's last weights, optimizer state and step."""
    input: str | list[str] | dict[str, str] | None = None
    """The file to read. By default, standard input. In scoring, it may also be a file for each field. In a report: a
    folder of runs. In a comparison: two runs."""
    output: str | None = None
    """The file to write, or the folder of an exported model. By default, standard output."""
    predictions: str | None = None
    """In evaluation: a .csv or .tsv file to write, with the inputs, answer, prediction and score of each example."""
    checkpoint: CheckpointChoice = "best"
    """Wherever a trained run is used: which of its weights. A number is a step."""
    ensemble: list[str] | None = None
    """In evaluation, prediction, scoring and serving: more runs, whose probabilities are averaged with this run's."""
    split: Literal["auto", "dev", "test"] = "auto"
    """In evaluation and comparison: the examples to score. `auto` is the test set or, without one, the dev set."""
    component: str | None = None
    """In prediction: the output to write as an .npy file, such as `encoder.pooled`. In export: the component whose
    table to write as word vectors."""
    format: Literal["saved_model", "serving", "hf", "peft", "conll"] = "saved_model"
    """In export: a SavedModel, the next numbered version of one for TensorFlow Serving, a folder for transformers or
    sentence-transformers, or an adapter for PEFT. In prediction: `conll` writes each word with its tag, as does an
    `output` that ends in .conll or .conllu."""
    binary: bool | Literal["auto"] = "auto"
    """In export: write word2vec's binary format. `auto` does when `output` ends in .bin."""
    word: str | None = None
    """In inspection: the word whose neighbours to show."""
    word_list: str | None = None
    """In inspection: a file with the word of each row of an .npy matrix."""
    host: str = "127.0.0.1"
    """In serving: the address to listen on. `0.0.0.0` is every interface, without authentication."""
    port: Annotated[int, Bounds(at_least=0, below=2**16)] = 8501
    """In serving: the port to listen on. 0 takes any free one."""
    max_request_bytes: Count = 1_000_000
    """In serving: the largest request that is answered."""
    max_request_seconds: Annotated[float, Bounds(at_least=0.001, below=1e6)] = 60
    """In serving: how long the model may work on one request."""
    clear: str | None = None
    """In mode=cache: the kind of cache to empty, or `all`."""
    head: str | None = None
    """The head that predicts, where there are several."""
    data: DataConfig = field(default_factory=DataConfig)
    model: dict[str, ComponentConfig] = field(default_factory=dict)
    """The components, by name."""
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    metrics: dict[str, MetricConfig] = field(default_factory=dict)
    """The metrics that score predictions against references, by name."""
    hooks: dict[str, HookConfig] = field(default_factory=dict)
    """Session hooks of your own, by name."""
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    logging: LoggingConfig = field(default_factory=LoggingConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)

    def __post_init__(self) -> None:
        for name in self.model:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in ("data", "expframe", "global_step"):
                raise ValueError(
                    f"model.{name}: a component's name is made of letters, digits and _, "
                    "and is none of data, expframe and global_step."
                )
        for key, modes in MODE_ARGUMENTS.items():
            if self.mode not in modes and getattr(self, key) != getattr(Config, key):
                scores_input = (self.mode, key) == ("evaluate", "input")
                hint = " To score other files, name them in data.test." if scores_input else ""
                raise ValueError(f"{key} has no effect in mode={self.mode}. It is for: {', '.join(modes)}.{hint}")
        if self.format != Config.format and self.mode != (needed := "predict" if self.format == "conll" else "export"):
            raise ValueError(f"format={self.format} has no effect in mode={self.mode}. It is for mode={needed}.")
        if isinstance(self.input, list) and self.mode != "compare":
            raise ValueError(f"input must be one location in mode={self.mode}. A list of runs is for mode=compare.")
        if isinstance(self.input, dict) and self.mode != "score":
            raise ValueError(
                f"input must be one location in mode={self.mode}. A file for each field is for mode=score."
            )
        if self.ensemble and self.component:
            raise ValueError(
                "component names an output of one run, and `ensemble` combines only answers. Leave one out."
            )
        if taken := self.metrics.keys() & {LOSS, "step", "split"}:
            raise ValueError(f"metrics.{min(taken)}: that name is taken. Choose another.")
        if (monitor := self.train.monitor) not in (known := [LOSS, *self.metrics]):
            raise ValueError(f"train.monitor: there is no metric {monitor}. {suggest(monitor, known)}")
        heads = {"head": self.head} | {f"metrics.{name}.head": metric.head for name, metric in self.metrics.items()}
        for key, head in heads.items():
            if head not in (None, *self.model):
                raise ValueError(f"{key}: there is no component {head}. {suggest(str(head), self.model)}")
        if windowed := dict(self._windowed_fields()):
            object.__setattr__(self, "data", replace(self.data, fields=self.data.fields | windowed))

    def _windowed_fields(self) -> Iterator[tuple[str, FieldConfig]]:
        """Where an encoder's `words` are wired, its text is read in windows, so that no word is cut off."""
        wires = {wire for component in self.model.values() for wire in component.inputs.values()}
        read = {encoder.inputs.get("ids") for name, encoder in self.model.items() if f"{name}.words" in wires}
        for name, text in self.data.fields.items():
            tokenizer = text.tokenizer
            if f"data.{name}" in read and isinstance(tokenizer, PretrainedTokenizerConfig) and not tokenizer.pair:
                yield name, replace(text, tokenizer=replace(tokenizer, windows=True))

    @property
    def input_location(self) -> str | None:
        """`input`, for the modes in which it is one location."""
        return self.input if isinstance(self.input, str) else None

    @property
    def scored_split(self) -> str:
        return self.split if self.split != "auto" else "test" if self.data.test or self.data.folds else "dev"

    @property
    def higher_is_better(self) -> bool:
        """Which way the monitored metric improves."""
        monitor = self.train.monitor
        return monitor != LOSS and getattr(self.metrics[monitor].create(), "higher_is_better", True)
