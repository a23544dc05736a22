from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.runs import resolve
from tests.hooks.support import counter
from tests.support import at


def test_more_steps_continue_a_run_and_another_rate_makes_a_sibling(project, capsys):
    first = project.count()
    assert project.count("train.steps=6").path == first.path
    other = project.count("optimizer.lr=0.5")
    assert (counter(first), counter(other)) == (7, 3)
    assert f"{first.path.name} (optimizer.lr: not given -> 0.5)" in capsys.readouterr().out


def test_a_run_continues_from_its_stored_config_in_any_folder(project, monkeypatch):
    run = project.count()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert counter(expframe.train([at(run), "train.epochs=2"])) == 11


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("train.batch_size=32", "train.batch_tokens is 2000"),
        ("data.fields.target.vocab.max_size=99", "target.vocab.same_as is source"),
        ("data.fields.source.vocab={min_count: 3}", "source.tokenizer is sentencepiece"),
    ],
)
def test_a_typed_setting_that_the_experiment_overrules_is_refused(argument, cause):
    with pytest.raises(UserError, match=f"would have no effect, as .*{cause}"):
        resolve(["+experiment=multi30k_transformer", argument])


def test_it_is_taken_once_the_other_is_changed_too():
    job = resolve(["+experiment=multi30k_transformer", "train.batch_size=32", "train.batch_tokens=null"])
    assert (job.raw_config.train.batch_size, job.raw_config.train.batch_tokens) == (32, None)


def test_a_root_that_no_path_starts_from_is_refused(tmp_path):
    paths = [
        f"data.{split}.{field}={tmp_path}/a" for split in ("train", "dev", "test") for field in ("source", "target")
    ]
    with pytest.raises(UserError, match=r"data\.root would have no effect"):
        resolve(["+experiment=multi30k_reference", "data.root=corpus", *paths])


@pytest.mark.parametrize(
    ("argument", "advice"),
    [
        ("data.fields.source.vocab.same_as=targt", "Did you mean target?"),
        ("data.fields.source.kind=txt", "Did you mean text?"),
        ("data.fields.source.tokenizer=whitespce", "Did you mean whitespace?"),
        ("data.format=jsonll", "Did you mean jsonl?"),
    ],
)
def test_a_misspelt_name_from_an_open_set_is_refused_with_the_closest(argument, advice):
    with pytest.raises(UserError) as raised:
        resolve(["+experiment=seq2seq_w2v", argument])
    assert advice in str(raised.value)
