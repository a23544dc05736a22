"""A tiny project to train in, and ways to look into runs."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml

import expframe
from expframe.cli import main
from expframe.config.overrides import assignment

CHECKOUT = Path(__file__).parent.parent
TINY_MODELS = CHECKOUT / "tests" / "fixtures" / "huggingface"
WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs the signals, links or system calls of POSIX")


def translate(sentence):
    return sentence.upper()


def sentences(count, seed):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=chance.randint(1, 4))) for _ in range(count)]


def write_lines(path, lines):
    Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())


def write_vectors(path, vectors):
    write_lines(path, (" ".join([word, *map(str, vector)]) for word, vector in vectors.items()))


def write_experiment(name, **config):
    path = Path("conf", "experiment", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("# @package _global_\n" + yaml.safe_dump(config | {"logging": {"samples": 0}}, sort_keys=False))


class Project:
    """80 training pairs make an epoch of 5 steps."""

    TEST = ("data.test.source=test.src", "data.test.target=test.tgt")
    SEQ2SEQ = (
        "+experiment=seq2seq_w2v",
        "data.train.source=train.src",
        "data.train.target=train.tgt",
        "data.dev.source=dev.src",
        "data.dev.target=dev.tgt",
        "model.source_embedding.init.vectors=vectors.txt",
        "model.target_embedding.dim=12",
        "model.encoder.units=8",
        "model.decoder.units=12",
        "train.batch_size=16",
        "train.steps=4",
        "logging.samples=0",
    )
    # A model with no loops builds in a moment, and serves wherever the model is not the point.
    COUNTER = (
        *(argument for argument in SEQ2SEQ if not argument.startswith("model.")),
        "model={counter: {_target_: plugins.Counter, inputs: {x: data.source}}}",
        "metrics=null",
        "train.monitor=loss",
        "optimizer=sgd",
        "optimizer.clip_norm=null",
    )
    EMBEDDING = (
        *(argument for argument in SEQ2SEQ if not argument.startswith(("model.encoder", "model.decoder", "model.t"))),
        "model.encoder=null",
        "model.target_embedding=null",
        "model.decoder={_target_: plugins.Pull, inputs: {x: source_embedding}}",
        "metrics=null",
        "train.monitor=loss",
    )

    def __init__(self, path, pairs=80):
        self.path = path
        self.sources = {"train": sentences(pairs, "train")}
        for split, count in ("dev", 10), ("test", 12):
            self.sources[split] = [text for text in sentences(99, split) if text not in self.sources["train"]][:count]
        for split, sources in self.sources.items():
            write_lines(path / f"{split}.src", sources)
            write_lines(path / f"{split}.tgt", map(translate, sources))
        matrix = np.random.default_rng(0).normal(size=(len(WORDS), 6)).astype(np.float32)
        self.vectors = dict(zip(WORDS, matrix, strict=True))
        write_vectors(path / "vectors.txt", self.vectors)
        shutil.copy(Path(__file__).with_name("plugins.py"), path)

    def train(self, *overrides):
        return expframe.train([*self.SEQ2SEQ, *overrides])

    def count(self, *overrides):
        return expframe.train([*self.COUNTER, *overrides])

    def embed(self, *overrides):
        return expframe.train([*self.EMBEDDING, *overrides])


def copy_project(folder):
    """Copies a working folder into this one, and points the config of its run `run` at the copied corpus."""
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace(str(folder), str(Path.cwd())))


def at(run):
    return assignment("run_dir", str(run.path))


def checkpoint(run, step=None):
    """Every tensor of a checkpoint, read as any TensorFlow program would."""
    from expframe.core.tensorflow import tf

    folder = Path(getattr(run, "path", run)) / "checkpoints"
    reader = tf.train.load_checkpoint(str(folder if step is None else folder / f"step-{step}"))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def export(run):
    """Exports a run beside its folder, and returns a function that calls a signature with lists and gives lists."""
    from expframe.core.tensorflow import tf

    folder = f"{run.path}.saved_model"
    assert main(["mode=export", at(run), assignment("output", folder)]) == 0
    model = tf.saved_model.load(folder)

    def call(inputs, signature="serving_default"):
        function = model.signatures[signature]
        specs = function.structured_input_signature[1]
        outputs = function(**{name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()})
        lists = {name: value.numpy().tolist() for name, value in outputs.items()}
        return json.loads(json.dumps(lists, default=bytes.decode))

    return call


def padded_ids(folder, texts, prefix=""):
    """What the caller of a SavedModel makes of texts or pairs, with the tokenizer.json in a folder."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(Path(folder, f"{prefix}tokenizer.json")))
    return [encoding.ids for encoding in tokenizer.encode_batch(texts)]


def changed(before, after):
    """The names of the tensors that differ in any bit."""
    assert before.keys() == after.keys()
    return {name for name in before if np.asarray(before[name]).tobytes() != np.asarray(after[name]).tobytes()}


def vocabulary(run, field):
    return (Path(getattr(run, "path", run)) / "vocab" / f"{field}.txt").read_text("utf-8").split("\n")[:-1]


def rows(run, words, step=None, table="source_embedding/table", field="source"):
    tokens = vocabulary(run, field)
    return checkpoint(run, step)[table][[tokens.index(word) for word in words]]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def process(*arguments, program=("-m", "expframe"), before=()):
    """The command line in a process of its own, for tests in which the process is the point."""
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*before, sys.executable, "-B", *program, *arguments]
    with subprocess.Popen(command, env=environment, text=True, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def serving(handler, monkeypatch):
    """An HTTP server on this machine, which no proxy stands in front of. Its address is `root`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.root = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def wait_for(path, child):
    while not Path(path).exists():
        assert child.poll() is None, child.communicate()
        time.sleep(0.05)


@contextmanager
def built(overrides):
    """A project's model in a session, with its initial weights and a batch of its dev set."""
    from expframe.core.tensorflow import tf, v1
    from expframe.data.batches import BatchEncoder
    from expframe.data.corpus import Corpus
    from expframe.graph.builder import Model
    from expframe.graph.session import session_config
    from expframe.graph.variables import fill_all
    from expframe.runs.job import resolve
    from expframe.sources.resources import FirstRunResources, fit_fields

    config = resolve(overrides).config
    corpus = Corpus.read(config.data)
    with tf.Graph().as_default(), v1.Session(config=session_config()) as session:
        resources = FirstRunResources(config, corpus, Path(tempfile.mkdtemp(dir=".")))
        model = Model(config, fit_fields(corpus, resources), resources)
        resources.bind(variable.spec for variable in model.variables.values())
        new = {name: partial(variable.initial_weights, config.seed) for name, variable in model.variables.items()}
        fill_all(session, ((model.variables[name], values()) for name, values in (new | resources.weights).items()))
        yield model, session, BatchEncoder(corpus.dev, model.fields).batch(np.arange(len(corpus.dev)))
