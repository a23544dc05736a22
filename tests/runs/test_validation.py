import pytest

from expframe import UserError
from expframe.runs.job import resolve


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
