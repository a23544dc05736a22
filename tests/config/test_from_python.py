from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe import UserError
from expframe.config.from_python import as_overrides
from expframe.config.overrides import parse
from expframe.runs import resolve

TEXTS = st.text("aé0.-:/\\'\" ,=[]{}$\n") | st.sampled_from(["null", "True", "1e3", "007", "range(3)", "inf"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS


@given(
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.lists(st.fixed_dictionaries({"a": inner})), max_leaves=5)
)
def test_every_value_arrives_as_it_was_given(value):
    [override] = parse(as_overrides({"a": {"b": value}}))
    assert (override.key, repr(override.value)) == ("a.b", repr(value))


def test_a_mapping_with_free_keys_is_one_value():
    [override] = parse(as_overrides({"weights": {"très bien": 1e-5, "B-PER": 2, 0: 0.5}}))
    assert override.value == {"très bien": 1e-5, "B-PER": 2, "0": 0.5}


def test_a_dot_in_the_name_of_a_class_does_not_nest():
    [override] = parse(as_overrides({"model": {"head": {"class_weights": {"sci.med": 2, "spam": 3}}}}))
    assert (override.key, override.value) == ("model.head.class_weights", {"sci.med": 2, "spam": 3})


def test_a_config_means_the_run_of_the_same_overrides():
    typed = ["optimizer=sgd", "optimizer.lr=1e-2", "seed=3", "data.train.path=a/b.csv", "data.allow=[copies]"]
    config = {
        "optimizer": "sgd",
        "optimizer.lr": 0.01,
        "seed": np.int64(3),
        "data": {"train": {"path": Path("a/b.csv")}, "allow": ("copies",)},
        "model": {},
    }
    one, other = (resolve(["+experiment=classify_w2v", *arguments]) for arguments in (typed, as_overrides(config)))
    assert (one.folder.path, one.stored) == (other.folder.path, other.stored)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (["seed=1"], "config is a mapping"),
        ({"seed=1": None}, "'seed=1' is not the name of a setting"),
        ({"model": {"head": {"_target_": dict}}}, "model.head._target_ is a type.*name a class by its path"),
    ],
)
def test_what_no_override_could_say_is_refused(config, message):
    with pytest.raises(UserError, match=message):
        as_overrides(config)
