"""Every weight source: applied once, recorded, and never needed again. One model has a frozen table from each.

One more source is added here only by its line in the registry.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.sources import SOURCES
from expframe.sources.arrays import Arrays
from expframe.sources.base import WeightAssignment, WeightSource
from expframe.sources.huggingface import HuggingFaceWeights
from expframe.sources.warm_start import WarmStart
from expframe.sources.word_vectors import WordVectors
from tests.support import (
    WORDS,
    changed,
    checkpoint,
    export,
    rows,
    sentences,
    vocabulary,
    write_experiment,
    write_lines,
    write_vectors,
)

TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 3)).astype(np.float32)
PART = "expframe.components"


class JsonWeights(WeightSource):
    """Another format for `init.checkpoint`: a vector for each word."""

    setting = "checkpoint"

    @classmethod
    def recognise(cls, component):
        return str(component.init.checkpoint).endswith(".json")

    @classmethod
    def locations(cls, init):
        return {"checkpoint": init.checkpoint}

    def shape(self, local_name, vocabulary):
        return np.shape(list(self.read().values()))

    def supply(self, variables):
        (table,), vectors = variables, self.read()
        values = np.float32([vectors.get(token, np.zeros(table.shape[1])) for token in table.vocabulary.tokens])
        return WeightAssignment({table.name: lambda: iter([values])}, {"summary": f"from {self.init.checkpoint}"})

    def read(self):
        return json.loads(Path(self.init.checkpoint).read_bytes())


CASES = {
    WordVectors: {"vectors": "sources/vectors.txt"},
    Arrays: {"arrays": {"table": "sources/table.npy"}, "word_list": "sources/words.txt"},
    WarmStart: {"checkpoint": "sources/model", "word_list": "sources/words.txt"},
    JsonWeights: {"checkpoint": "sources/weights.json"},
}
NAMES = [source.__name__ for source in CASES]


@pytest.fixture(scope="module", autouse=True)
def _registered():
    SOURCES.insert(0, JsonWeights)
    yield
    SOURCES.remove(JsonWeights)


def write_sources():
    Path("sources").mkdir()
    write_vectors("sources/vectors.txt", dict(zip(WORDS, TABLE, strict=True)))
    write_lines("sources/words.txt", WORDS)
    np.save("sources/table.npy", TABLE)
    Path("sources/weights.json").write_text(json.dumps(dict(zip(WORDS, TABLE.tolist(), strict=True))))
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(v1.Variable(TABLE, name="table").initializer)
        v1.train.Saver().save(session, "sources/model")


def write_project(cases):
    write_lines("data.tsv", ["text\tlabel", *(f"{text}\t{text[0]}" for text in sentences(40, 0))])
    tables = {
        source.__name__: {"_target_": f"{PART}.Embedding", "inputs": {"ids": "data.text"}, "init": init, "freeze": True}
        for source, init in cases.items()
    }
    model = tables | {
        "joined": {"_target_": f"{PART}.Concat", "inputs": {name: name for name in NAMES if name in tables}},
        "pool": {"_target_": f"{PART}.Pool", "inputs": {"x": "joined"}},
        "head": {"_target_": f"{PART}.Classifier", "inputs": {"x": "pool", "target": "data.label"}},
    }
    data = {"fields": {"text": {}, "label": {"kind": "label", "answer": True}}, "train": {"path": "data.tsv"}}
    write_experiment("all", data=data, model=model, train={"batch_size": 12, "steps": 4, "eval_every": 4})


@pytest.fixture(scope="module")
def runs(module_folder):
    """An unbroken run, and one whose sources were deleted half way."""
    with module_folder():
        write_sources()
        write_project(CASES)
        whole = expframe.train(["+experiment=all", "run_dir=whole"])
        expframe.train(["+experiment=all", "run_dir=halves", "train.steps=2"])
        shutil.rmtree("sources")
        return whole, expframe.train(["+experiment=all", "run_dir=halves"])


def test_no_source_is_left_out():
    # That one fills no table of ours. tests/huggingface/test_runs.py holds it to the same promises.
    assert set(SOURCES) == {*CASES, HuggingFaceWeights}


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_table_its_width_and_each_word_its_row_and_freezing_keeps_them(runs, name):
    for step in (0, 4):
        np.testing.assert_array_equal(rows(runs[1], WORDS, step, f"{name}/table", "text"), TABLE)


@pytest.mark.parametrize("name", NAMES)
def test_the_run_records_it(runs, name):
    (record,) = json.loads((runs[1].path / "run.json").read_bytes())["sources"][name]
    assert record["variables"] == [f"{name}/table"]
    assert record["summary"].startswith("from ")


def test_a_run_continues_predicts_and_exports_without_its_sources(runs):
    whole, resumed = runs
    assert not changed(checkpoint(whole), checkpoint(resumed))
    predictions = resumed.predict(WORDS)
    assert predictions == whole.predict(WORDS) == export(resumed)({"text": WORDS})["answer"]
    assert set(predictions) <= set(vocabulary(resumed, "label"))


@pytest.mark.parametrize("source", CASES, ids=NAMES)
def test_a_missing_source_is_refused_by_its_key_before_anything_is_written(source):
    write_project({source: CASES[source]})
    with pytest.raises(UserError, match=rf"model\.{source.__name__}\.init\.\S+: sources/\S+ does not exist"):
        expframe.train(["+experiment=all"])
    assert not Path("outputs").exists()
