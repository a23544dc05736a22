"""The three measurements. In each the two sides take turns, so that the machine's noise hits both alike."""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import expframe
from expframe.config.model import LORA_A
from expframe.config.overrides import assignment
from expframe.hooks import Hook
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.model_files import ModelFiles
from expframe.runs.job import resolve
from expframe.training.trainer import Trainer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Corpus = list[tuple[str, str]]
"""Each example's label and text."""
Rival = Callable[..., Any]
"""Calls a method of rival.py's class, by name."""
Rounds = list[tuple[float, float]]
"""The speeds of our side and of the other, in each round."""

_SECONDS_OF_TRAINING = 2
_CHARACTERS_A_ROUND = 50_000
_CACHED_EPOCHS = 8


class AfterStep(Hook):
    """Calls `listener` after each step. The trainer makes its hooks itself, so that is set on the class."""

    listener: ClassVar[Callable[[int, Any], None]]

    def after_run(self, run_context, run_values):
        AfterStep.listener(self.step, run_context)


@contextmanager
def _experiment(corpus: Corpus, *overrides: str) -> Iterator[list[str]]:
    """The arguments of a new run of classify_hf, which holds out a tenth of the corpus as its dev set."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.jsonl")
        file.write_text("".join(json.dumps({"label": label, "text": text}) + "\n" for label, text in corpus))
        paths = {"model.encoder.path": f"hf:{MODEL}", "data.train.path": str(file), "run_dir": f"{folder}/run"}
        fixed = ["train.batch_size=32", "train.patience=null", *(assignment(*pair) for pair in paths.items())]
        yield ["+experiment=classify_hf", *fixed, *overrides]


@contextmanager
def _trainer(corpus: Corpus, *overrides: str) -> Iterator[Trainer]:
    hook = f"hooks.timing._target_={__name__}.AfterStep"
    with _experiment(corpus, hook, *overrides) as arguments, ExitStack() as cleanup:
        yield Trainer(resolve(arguments), cleanup)


def _load_same_classifier(rival: Rival, trainer: Trainer) -> None:
    """Gives the rival the experiment's trained variables, adapters, dropout and optimizer."""
    model, description = trainer.model, EncoderDescription.of(ModelFiles(f"hf:{MODEL}"))
    encoder, optimizer = model.config.model["encoder"], model.config.optimizer
    trained = [
        variable.spec
        for variable in model.variables.values()
        if variable.spec.trainable and variable not in trainer.train_step.frozen
    ]
    config = {"num_labels": len(model.fields["label"].vocabulary)}
    if (rate := encoder.create().dropout) != "auto":
        config |= {"hidden_dropout_prob": rate, "attention_probs_dropout_prob": rate}
    rate = model.config.model["pre_classifier"].create().dropout
    config["classifier_dropout"] = description.architecture.classifier_dropout if rate == "auto" else rate
    whole = [spec.local_name for spec in trained if spec.component == "encoder" and not spec.is_adapter]
    adapted = [spec.local_name.removesuffix(LORA_A) for spec in trained if spec.local_name.endswith(LORA_A)]
    lora = encoder.lora and {
        "r": encoder.lora.rank,
        "lora_alpha": encoder.lora.alpha,
        "lora_dropout": encoder.lora.dropout,
        "target_modules": [description.tensor_name(name).removesuffix(".weight") for name in adapted],
    }
    theirs = rival(
        "load_classifier",
        config=config,
        trained=list(map(description.tensor_name, whole)),
        lora=lora,
        optimizer={"lr": optimizer.lr, "weight_decay": optimizer.weight_decay},
        clip_norm=optimizer.clip_norm,
    )
    if theirs != (ours := sum(math.prod(spec.shape) for spec in trained)):
        raise SystemExit(f"expframe trains {ours:,} numbers and transformers {theirs:,}, so they cannot be compared.")


def training(rival: Rival, corpus: Corpus, rounds: int, tuning: str) -> Rounds:
    """Examples a second. The trainer runs a while, with its input and hooks; then the rival gets its batches."""
    speeds, batches, began = [], [], None

    def after_step(step: int, context: Any) -> None:
        nonlocal began
        feed, text, label = context.original_args.feed_dict, *map(trainer.model.inputs.get, ("text", "label"))
        batches.append([feed[tensor] for tensor in (text.values, text.lengths, label.values)])
        began = began or time.perf_counter()
        if (ours := time.perf_counter() - began) < _SECONDS_OF_TRAINING:
            return
        theirs = rival("train", batches=[[array.tolist() for array in batch] for batch in batches])
        examples = sum(len(labels) for *_, labels in batches)
        speeds.append((examples / ours, examples / theirs))
        batches.clear()
        if len(speeds) > rounds:
            context.request_stop()
        began = time.perf_counter()

    never = [f"train.{key}=1000000" for key in ("steps", "eval_every", "checkpoint_every")]
    with _trainer(corpus, f"tuning={tuning}", *never) as trainer:
        _load_same_classifier(rival, trainer)
        AfterStep.listener = after_step
        trainer.run()
    return speeds[1:]  # The first round warms up.


def vectors(rival: Rival, corpus: Corpus, rounds: int) -> Rounds:
    """Sentences a second, from strings to vectors. Each round has the corpus's next texts, and the sides must agree."""
    texts = [text for _, text in corpus]
    count, stream = math.ceil(_CHARACTERS_A_ROUND / statistics.mean(map(len, texts))), cycle(texts)
    speeds = []
    rival("load_encoder")
    with _experiment(corpus, "tuning=frozen", "train.steps=0") as arguments:
        run = expframe.load(expframe.train(arguments).path, ["decode.batch_size=32"])
        max_length = ModelFiles(f"hf:{MODEL}").json("sentence_bert_config.json")["max_seq_length"]
        for _ in range(1 + rounds):
            chunk, began = list(islice(stream, count)), time.perf_counter()
            found = run.predict(chunk, component="encoder.pooled")
            ours = time.perf_counter() - began
            theirs, expected = rival("encode", texts=chunk, batch_size=32, max_length=max_length)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
            speeds.append((count / ours, count / theirs))
    return speeds[1:]  # The first round loads the model, and warms up.


def frozen_epochs(corpus: Corpus, rounds: int) -> Rounds:
    """Examples a second over a whole epoch after the first, its dev score and any checkpoint included."""

    def speed(cached: str, epochs: int) -> float:
        times = []
        with _trainer(corpus, "tuning=frozen", f"train.cache_frozen={cached}", f"train.epochs={epochs}") as trainer:
            AfterStep.listener = lambda *_: times.append(time.perf_counter())
            trainer.run()
        steps = trainer.inputs.order.steps_per_epoch
        # A checkpoint follows the hook, so each epoch here has the one that ends the epoch before it.
        return len(trainer.plan.corpus.train) / np.diff(times[steps - 1 :: steps]).mean()

    return [(speed("true", _CACHED_EPOCHS), speed("false", 2)) for _ in range(rounds)]
