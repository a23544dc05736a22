"""A served classifier that several of these files call."""

import pytest

import expframe
from tests.serving.support import server
from tests.support import write_lines

PART = "_target_: expframe.components"


@pytest.fixture(scope="session")
def reviews(module_folder):
    """It labels a text by its first word. Its name and one of its labels need escaping."""
    with module_folder():
        rows = ["good,pos", "bad,neg", "été,<b>meh</b>"] * 10
        write_lines("train.csv", ["Review,label", *rows])
        return expframe.train(
            [
                "name='my <reviews>'",
                "run_dir=run",
                "model={}",
                "data={train: {path: train.csv}, fields: {text: {column: Review}, label: {kind: label, answer: true}}}",
                f"model.words={{{PART}.Embedding, dim: 8, inputs: {{ids: data.text}}}}",
                f"model.first={{{PART}.Pool, kind: first, inputs: {{x: words}}}}",
                f"model.head={{{PART}.Classifier, inputs: {{x: first, target: data.label}}}}",
                "train.steps=20",
                "optimizer.lr=0.1",
            ]
        )


@pytest.fixture(scope="module")
def client(reviews):
    with server(reviews, "max_request_bytes=5000") as client:
        yield client
