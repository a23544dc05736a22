"""`same_as`: one component's settings and variables, on other inputs."""

from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.decode import DecodeConfig
from expframe.runs.job import resolve
from tests.graph.support import MODEL, own_class, train, weights
from tests.support import Project, at, built, changed, checkpoint, copy_project, vocabulary

# The table is looked up three times, and `again` reaches its owner through `second`.
SHARED = (
    "data.fields.target.vocab.same_as=source",
    "model.source_embedding.vocabulary=source",
    "model.again={same_as: second, inputs: {ids: data.source}}",
    "model.second={same_as: source_embedding, inputs: {ids: data.target}}",
    "model.other={same_as: middle, inputs: {x: second}}",
    "model.other_head={same_as: decoder, inputs: {x: other}, loss_weight: 0.5}",
    "model.third_head={same_as: decoder, inputs: {x: again}}",
    "model.middle.lora={dropout: 0.5}",
)
TWIN = "model.other={same_as: middle, inputs: {x: source_embedding}}"


@pytest.fixture(scope="module")
def original(module_folder):
    with module_folder() as folder:
        Project(folder)
        train(*SHARED, "run_dir=run")
        return folder


@pytest.fixture
def run(original):
    copy_project(original)
    return expframe.load("run")


def model(*overrides):
    return resolve(list(overrides)).config.model


def test_the_owner_has_the_variables_and_they_learn_from_each_use(run):
    assert {name.partition("/")[0] for name in weights(run)} == {"source_embedding", "middle", "decoder"}
    moved = (weights(run, 0)["source_embedding/table"] != weights(run)["source_embedding/table"]).any(1)
    assert {"ant", "ANT"} <= set(np.array(vocabulary(run, "source"))[moved])
    assert run.evaluate()["loss"] == pytest.approx(run.metrics["dev"]["loss"], rel=1e-6)


def test_a_stop_changes_nothing(run):
    train(*SHARED, "run_dir=stopped", "train.steps=1")
    Path("vectors.txt").unlink()
    resumed = expframe.train(["run_dir=stopped", "train.steps=4"])
    assert changed(checkpoint(run), checkpoint(resumed)) <= {"expframe/state"}


def test_an_override_of_the_owner_reaches_both_from_a_stored_config(run):
    forked = model("fork_from=run", "model.middle.freeze=true", "model.other.inputs.x=again")
    assert (forked["other"].freeze, forked["other"].inputs) == (True, {"x": "again"})
    assert forked["middle"].inputs == {"x": "source_embedding"}
    reading = model("mode=evaluate", at(run), "model.source_embedding.partitions=3")
    assert (reading["again"].same_as, reading["again"].arguments["partitions"]) == ("source_embedding", 3)


def test_a_plan_an_inspection_and_a_report_show_it(run, capsys):
    for mode in ("mode=plan", at(run)), ("mode=inspect", "input=run"), ("mode=report", "input=run", "output=a.html"):
        assert main(list(mode)) == 0
    shown = "".join(capsys.readouterr())
    assert "other: expframe.components.Dense, the same as middle" in shown
    assert "other: the same as middle" in shown
    assert ">same as middle<" in Path("a.html").read_text("utf-8")


def test_from_run_takes_the_owner(run):
    with pytest.raises(UserError, match="name: middle"):
        model(*MODEL, "model.other={from_run: run}")
    assert model(*MODEL, "model.middle={from_run: run}", TWIN)["other"].arguments["units"] == 6


def test_each_use_has_its_own_dropout_masks(project):
    dropout = ["model.middle._target_=plugins.Gain", "model.middle.dropout=0.5"]
    with built([*MODEL, *dropout, TWIN]) as (graph, session, batch):
        paths = graph.evaluation.outputs, graph.build("train", DecodeConfig()).outputs
        fetches = [[path[name]["output"].values for name in ("middle", "other")] for path in paths]
        evaluated, trained = session.run(fetches, graph.feed(batch) | {graph.step: 0})
    assert np.array_equal(*evaluated)
    assert not np.array_equal(*trained)


def test_a_moving_mean_gets_the_mean_of_both_uses(project):
    with built([*MODEL, own_class("Mixer"), TWIN, "model.other.inputs.x=middle"]) as (graph, session, batch):
        outputs = graph.build("train", DecodeConfig()).outputs
        inputs = [outputs[name]["output"].values for name in ("source_embedding", "middle")]
        given, (mean,) = session.run((inputs, list(graph.assignments.values())), graph.feed(batch))
    assert mean == pytest.approx(np.mean(given), abs=1e-6)


def test_an_override_turns_an_entry_into_a_second_use_and_back(project):
    tied = model("+experiment=seq2seq_w2v", "model.target_embedding.same_as=source_embedding")
    assert tied["target_embedding"].arguments == tied["source_embedding"].arguments
    typed = model(*MODEL, "model.other.inputs.x=source_embedding", "model.other.same_as=middle")
    assert typed == model(*MODEL, TWIN) == model(*MODEL, TWIN, "model.other._target_=expframe.components.Dense")
    untied = model(*MODEL, TWIN, "model.other.same_as=null", "model.other._target_=plugins.Gain")["other"]
    assert (untied.same_as, untied.target) == (None, "plugins.Gain")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.other.same_as=midle", "there is no component midle. Did you mean middle"),
        ("model.other.same_as=other", "other -> other"),
        ("model.middle.same_as=other", "middle -> other -> middle"),
        ("model.other.same_as=[middle]", "model.other.same_as must be text"),
        ("model.other.units=3", "Set model.middle.units, which holds for both"),
        ("model.other.lora=null", "Set model.middle.lora, which holds for both"),
        ("model.other._target_=plugins.Gain", "set model.other.same_as=null"),
        ("model.other.inputs=null", "model.other.inputs.x is needed"),
        ("model.second={same_as: source_embedding, inputs: {ids: data.target}}", r"target\.vocab\.same_as=source"),
    ],
)
def test_a_mistake_is_refused(project, override, message):
    with pytest.raises(UserError, match=message):
        train(TWIN, override)
    assert not Path("outputs").exists()
