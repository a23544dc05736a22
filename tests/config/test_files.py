from pathlib import Path

import pytest

from expframe import UserError
from expframe.cli import main
from expframe.runs.job import resolve

MINE = """\
# @package _global_
# A wider one.
defaults:
  - seq2seq_w2v
  - override /model: wide
optimizer: {lr: 0.5}
"""


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))


@pytest.fixture
def conf():
    write("conf/experiment/mine.yaml", MINE)
    write("conf/model/wide.yaml", "defaults: [seq2seq_lstm]\nencoder: {units: 999}\n")
    write("conf/size/tiny.yaml", "# @package _global_\nmodel: {encoder: {units: 3}}\n")


def test_a_users_files_extend_ours(conf, capsys):
    job = resolve(["+experiment=mine"])
    assert (job.raw_config.model["encoder"].arguments["units"], job.raw_config.optimizer.lr) == (999, 0.5)
    assert (job.folder.path, job.raw_config.train.monitor) == (Path("outputs/mine/default"), "bleu")
    Path("conf").rename("other")
    assert main(["--help", "--config-dir", "other"]) == 0
    assert ["mine", "A wider one."] in [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("model", [[], ["model=seq2seq_gru"]])
def test_a_group_sets_keys_anywhere_and_overrules_the_experiment(conf, model):
    config = resolve(["size=tiny", "vectors=frozen", "+experiment=mine", *model]).raw_config
    assert config.model["encoder"].arguments["units"] == 3
    assert config.model["source_embedding"].freeze is True


@pytest.mark.parametrize("start", ["", "\ufeff# @package _global_\r\n", "# Mine.\n# @package _global_\n"])
def test_an_experiment_needs_no_package_line(start):
    write("conf/experiment/mine.yaml", f"{start}defaults: [seq2seq_w2v]\noptimizer: {{lr: 0.5}}\n")
    optimizer = resolve(["+experiment=mine"]).raw_config.optimizer
    assert (optimizer.lr, optimizer.plateau.patience) == (0.5, 2)


def test_a_file_without_that_line_keeps_its_place_in_the_order_and_its_keys_whole(conf):
    part = "{freeze: false, init: {checkpoint: c, rename: {'a.*': b}}}"
    write("conf/experiment/bare.yaml", f"defaults: [mine]\nmodel: {{source_embedding: {part}}}\nhooks: {{}}\n")
    embedding = resolve(["+experiment=bare", "vectors=frozen"]).raw_config.model["source_embedding"]
    assert (embedding.freeze, embedding.init.rename) == (True, {"a.*": "b"})


def test_an_empty_section_changes_nothing_and_epochs_overrule_inherited_steps():
    write("conf/experiment/base.yaml", "defaults: [seq2seq_w2v]\ntrain: {steps: 5}\n")
    write("conf/experiment/deep/mine.yaml", "defaults: [/experiment/base]\noptimizer:\ntrain: {epochs: 3}\n")
    config = resolve(["+experiment=deep/mine"]).raw_config
    assert (config.optimizer.plateau.patience, config.train.steps, config.train.epochs) == (2, None, 3)


def test_a_shadowed_file_is_reported(capsys):
    write("conf/optimizer/adam.yaml", "lr: 7")
    assert resolve(["+experiment=seq2seq_w2v"]).raw_config.optimizer.lr != 7
    assert "adam.yaml is never read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [1", r"(?s)bad\.yaml.*line"), ("a: 1\na: 2", "duplicate key"), ("defaults: [nope]", "experiment/nope")],
)
def test_a_broken_file_is_named(text, message):
    write("conf/experiment/bad.yaml", f"# @package _global_\n{text}\n")
    with pytest.raises(UserError, match=message):
        resolve(["+experiment=bad"])
