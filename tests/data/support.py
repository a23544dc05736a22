"""Reads and checks a corpus as the start of a run does, without building a model, and follows a message's advice."""

import random
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from expframe.config.data import DataConfig, FieldConfig
from expframe.config.overrides import parse
from expframe.config.structure import structure, unstructure
from expframe.config.tree import put
from expframe.data.corpus import Corpus
from expframe.data.fields import declare_fields
from expframe.data.readers.base import PREDICTION_SPLIT, ReadRequest
from expframe.data.reading import read_files
from expframe.runs import resolve
from expframe.training.start import plan_start
from tests.support import write_lines

CLASSES = {"text": FieldConfig(), "label": FieldConfig("label", answer=True)}
CLASSIFY, TRANSLATE = "+experiment=classify_w2v", "+experiment=seq2seq_w2v"
BAG_OF_WORDS = (
    "model={embedding: {_target_: expframe.components.Embedding, dim: 8, inputs: {ids: data.text}}, "
    "pool: {_target_: expframe.components.Pool, inputs: {x: embedding}}, "
    "classifier: {_target_: expframe.components.Classifier, inputs: {x: pool, target: data.label}}}"
)

_SUBJECTS = ["The cat", "A dog", "My friend", "This river", "Our garden", "That old pencil"]
_VERBS = ["finds", "paints", "holds", "moves", "lifts", "hides"]
_WORDS = ["warm", "dull", "bright", "weak", "tall", "round", "green", "basket", "window", "kettle", "ladder"]
_OVERRIDE = re.compile(r""""data\.[\w.]+=[^"]*"|(?<![\w"'])data\.[\w.]+=\S*[^\s.,;]""")


def texts(count, seed=0):
    """Sentences that all differ, and whose lengths do."""
    chance, found = random.Random(seed), {}
    while len(found) < count:
        words = [chance.choice(_SUBJECTS), chance.choice(_VERBS), *chance.choices(_WORDS, k=chance.randint(2, 12))]
        found[" ".join(words)] = None
    return list(found)


def labelled(count, seed=0, classes=("pos", "neg")):
    return [(text, classes[number % len(classes)]) for number, text in enumerate(texts(count, seed))]


def write(name, rows):
    """Writes texts and labels as a TSV file with a header, and returns its absolute path."""
    write_lines(name, ["text\tlabel", *map("\t".join, rows)])
    return str(Path(name).absolute())


def start(*overrides):
    with ExitStack() as cleanup:
        return plan_start(resolve(overrides), cleanup)


def classify(path, *overrides):
    return start(CLASSIFY, f"data.train.path={path}", *overrides)


def values(examples, data):
    fields = declare_fields(data).values()
    return list(zip(*(field.references(examples) for field in fields), strict=True))


def examples_of(plan):
    """All that were read from the training files, as tuples of their fields' values."""
    return values(plan.corpus.usable, plan.corpus.data)


def lower(rows):
    return [(text.lower(), label) for text, label in rows]


def advice(message):
    """The overrides in a message, as a shell would pass them on."""
    return [shlex.split(found)[0] for found in _OVERRIDE.findall(str(message))]


def data_config(path, *overrides):
    tree = {"data": unstructure(DataConfig(CLASSES, {"path": path}))}
    for override in parse(overrides):
        put(tree, override.key, override.value)
    return structure(DataConfig, tree["data"])


def inputs(path, trained_on, training=(), predicting=()):
    """The texts that a classifier which was trained on one file would answer for another, given the overrides."""
    precedent = Corpus.read(data_config(trained_on, *training)).precedent
    data = data_config(trained_on, *training, *predicting)
    request = ReadRequest(data, PREDICTION_SPLIT, data.inputs, precedent)
    return [record["text"].strip() for record in read_files(request, {"path": path})]
