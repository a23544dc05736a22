"""A run that several of these files predict from."""

import pytest

import expframe
from tests.support import write_lines

PART = "_target_: expframe.components"


@pytest.fixture(scope="session")
def classifier(module_folder):
    """It labels a text by its first word: good is pos, bad is neg, day is meh, and pos is neg."""
    with module_folder():
        write_lines("train", ["pos good", "neg bad", "meh day", "neg pos"] * 10)
        return expframe.train(
            [
                "data={train: {path: train}, fields: {text: {}, label: {kind: label, answer: true}}}",
                f"model.words={{{PART}.Embedding, dim: 8, inputs: {{ids: data.text}}}}",
                f"model.first={{{PART}.Pool, kind: first, inputs: {{x: words}}}}",
                f"model.head={{{PART}.Classifier, inputs: {{x: first, target: data.label}}}}",
                "train.steps=20",
                "optimizer.lr=0.1",
            ]
        )
