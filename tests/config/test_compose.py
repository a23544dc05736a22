from pathlib import Path

import pytest

from expframe import UserError
from expframe.config import compose as composing
from expframe.config.overrides import parse
from expframe.config.schema import Config
from expframe.config.structure import structure, unstructure
from expframe.config.tree import lookup


def compose(*arguments):
    return structure(Config, composing.compose(parse(["+experiment=seq2seq_w2v", *arguments])))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("model.encoder.unit=3", "model.encoder.unit is not a setting of RNN. Did you mean model.encoder.units?"),
        ("model.encodr.units=3", "Did you mean model.encoder?"),
        ("model.encodr=null", "Did you mean model.encoder?"),
        ("~metrics.chfr", "Did you mean metrics.chrf?"),
        ("data.fields.sorce=null", "Did you mean data.fields.source?"),
        ("trian.steps=3", "Did you mean train?"),
        ("+train.step=3", "Did you mean train.steps?"),
        ("model.encoder.init.vector=a", "Did you mean model.encoder.init.vectors?"),
        ("train.steps=many", "train.steps must be a whole number or null, not 'many'"),
        ("train.batch_size=true", "must be a whole number"),
        ("train.batch_size=0", "train.batch_size must be at least 1"),
        ("optimizer.lr=nan", "optimizer.lr must be a number"),
        ("model.encoder.dropout=1", "must be below 1"),
        ("model.encoder.cell=lstn", "Did you mean lstm?"),
        ("train.monitor=blue", "Did you mean bleu?"),
        ("optimizer=adamm", "Did you mean adam?"),
        ("+experiment=seq2seq_w2", "Did you mean seq2seq_w2v?"),
        ("model.encoder._target_=expframe.components.Rnn", "Did you mean expframe.components.RNN?"),
        ("model.encoder._target_=nowhere.Thing", "no module nowhere"),
        ("model.encoder._target_=expframe.metrics.ChrF", "no method build"),
        ("model.encoder.freeze={only: a, except: b}", "not both"),
        ("model.encoder.freeze.only='('", "not a regular expression"),
        ("optimizer.schedule.decay=linear", "horizon"),
        ("data.encoding=utf-9", "not an encoding"),
        ("seed=1,2", "Add -m"),
        ("seed", "key=value"),
        ("seed=${nothing}", "nothing"),
    ],
)
def test_a_mistake_is_named_with_its_fix(argument, message):
    with pytest.raises(UserError) as raised:
        compose(argument)
    assert message in str(raised.value)


def test_a_config_survives_being_stored():
    config = compose("model.encoder.freeze={except: '.*bias', until_step: 3}")
    assert unstructure(structure(Config, unstructure(config))) == unstructure(config)
    assert unstructure(config)["model"]["encoder"]["freeze"] == {"until_step": 3, "only": None, "except": ".*bias"}


def test_a_mapping_replaces_its_node_whatever_the_order():
    encoder = compose("model.encoder.units=7", "model.encoder={_target_: expframe.components.RNN}").model["encoder"]
    assert (encoder.arguments, encoder.inputs) == ({"units": 7}, {})


def test_null_removes_a_component_or_a_metric():
    config = compose("model.encoder=null", "metrics.chrf=null")
    assert ("encoder" in config.model, list(config.metrics)) == (False, ["bleu"])


def test_another_class_keeps_the_wires_and_drops_the_old_settings():
    encoder = compose("model.encoder.dim=3", "model.encoder._target_=expframe.components.Embedding").model["encoder"]
    assert (encoder.arguments, encoder.inputs) == ({"dim": 3}, {"x": "source_embedding"})


def test_another_option_of_a_group_leaves_nothing_of_the_experiment_in_it():
    config = compose("optimizer=sgd", "model=seq2seq_gru")
    assert (config.optimizer.lr, config.optimizer.plateau.patience) == (1.0, None)
    assert (config.model["decoder"].create().cell, config.model["source_embedding"].init.vectors) == ("gru", None)


def test_own_training_data_drops_every_demo_input_and_says_so(capsys):
    config = compose("data.train.source=a", "data.train.target=b")
    assert (config.data.dev, config.data.test, config.model["source_embedding"].init.vectors) == ({}, {}, None)
    assert "model.source_embedding.init.vectors" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["my corpus.txt", "données.txt", "a=b.txt", "~/a (1).txt", "2024"])
def test_an_awkward_path_needs_no_quotes(name):
    files = compose(f"data.test.source={name}").data.files("test")
    assert files == {"source": str(Path(name).expanduser().absolute())}


def write_experiment(name, text):
    Path("conf/experiment").mkdir(parents=True, exist_ok=True)
    Path(f"conf/experiment/{name}.yaml").write_text(f"defaults: [seq2seq_w2v]\n{text}\n")


@pytest.mark.parametrize(
    ("text", "misspelt", "meant"),
    [
        ("model: {%s: null}", "encodr", "model.encoder"),
        ("metrics:\n  %s:", "chfr", "metrics.chrf"),
        ("data: {fields: {%s: null}}", "sorce", "data.fields.source"),
    ],
)
def test_a_null_in_yaml_that_removes_nothing_is_named_once_with_its_fix(text, misspelt, meant, capsys):
    section, _, name = meant.rpartition(".")
    write_experiment("mine", text % misspelt)
    for _ in range(2):
        assert lookup(composing.compose(parse(["+experiment=mine"])), meant)
    assert capsys.readouterr().err == (
        f"warning: in experiment/mine.yaml, `{misspelt}: null` removes nothing, as there is no {section}.{misspelt}. "
        f"Did you mean {meant}?\n"
    )
    write_experiment("mine", text % name)
    assert lookup(composing.compose(parse(["+experiment=mine"])), meant) is None
    assert not capsys.readouterr().err


def test_so_is_one_in_a_mapping_on_the_command_line(capsys):
    compose("hooks={erly: null}")
    assert "in the command, `erly: null` removes nothing" in capsys.readouterr().err


def test_a_group_may_remove_what_a_stored_run_has(capsys):
    Path("conf/scores").mkdir(parents=True)
    Path("conf/scores/few.yaml").write_text("metrics: {chrf: null, blue: null}\n")
    composing.compose(parse(["scores=few"]), unstructure(compose()))
    (warning,) = capsys.readouterr().err.splitlines()
    assert "scores/few.yaml, `blue: null`" in warning and warning.endswith("Did you mean metrics.bleu?")


def test_no_shipped_experiment_draws_that_warning(capsys):
    for name in composing.config_files([]).options("experiment"):
        composing.compose(parse([f"+experiment={name}"]))
    assert not capsys.readouterr().err
