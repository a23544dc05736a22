"""The Python calls. Most other tests use them too."""

import pytest

import expframe
from expframe import UserError


def test_a_trained_model_cannot_be_changed_when_it_is_read(trained):
    with pytest.raises(UserError, match=r"model.encoder.units: 8 -> 9"):
        expframe.load(trained.path, ["model.encoder.units=9"])


def test_the_python_calls_explain_their_misuse(trained):
    with pytest.raises(UserError, match="a list of inputs"):
        trained.predict("ant bee")
    with pytest.raises(UserError, match="list of strings"):
        expframe.train("+experiment=seq2seq_w2v")
    with pytest.raises(UserError, match=f"Runs nearby: .*{trained.path.name}"):
        expframe.load(trained.path.parent)
    assert trained.predict([]) == []
