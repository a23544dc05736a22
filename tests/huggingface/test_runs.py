"""A run on a model from the hub keeps every promise, with the hub and its cache gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.model_files import ModelFiles
from expframe.runs.job import resolve
from tests.hub import NEW, OLD, mock_hub
from tests.huggingface.support import CLASSIFY, write_corpus
from tests.support import TINY_MODELS, WORDS, at, changed, checkpoint, export, padded_ids, write_experiment

BERT = TINY_MODELS / "bert"
FILES = {path.relative_to(BERT).as_posix(): path.read_bytes() for path in BERT.rglob("*") if path.is_file()}
COMMAND = [*CLASSIFY, "model.encoder.path=hf:org/tiny", "train.eval_every=3", "optimizer.schedule.warmup_steps=0"]
PAIRED = [*COMMAND, "tuning=lora", "data.fields.text.tokenizer.pair=other", "data.fields.other={}"]
# Building the backward pass takes most of a test's time, and grows with the number of matrices that learn.
FEW_ADAPTERS = "model.encoder.lora.only='.*query/kernel'"
PLAN = ("mode=plan", "tuning=frozen")
PAIRS = [("ant", "bee cat"), ("dog eel fox gnu", "hen")]
RECORDS = [{"text": text, "other": other} for text, other in PAIRS]
KERNEL = "encoder/layer0/attention/query/kernel"


@pytest.fixture
def hub(monkeypatch):
    write_corpus()
    with mock_hub({OLD: FILES, NEW: {"config.json": b"{}"}}, monkeypatch) as server:
        yield server


@pytest.fixture(scope="module")
def runs(module_folder):
    """An unbroken LoRA run on pairs, and one that lost the hub half way and was moved at the end."""
    with module_folder(), pytest.MonkeyPatch.context() as patch, mock_hub({OLD: FILES}, patch) as server:
        write_corpus()
        whole = expframe.train([*PAIRED, FEW_ADAPTERS, "run_dir=whole", "train.steps=6"])
        expframe.train([*PAIRED, FEW_ADAPTERS, "run_dir=halves", "train.steps=2"])
        shutil.rmtree(server.constants.HF_HOME)
        server.asked = []
        expframe.train([*PAIRED, FEW_ADAPTERS, "run_dir=halves", "train.steps=6"])
        assert not server.asked
        return whole, expframe.load(shutil.move("halves", "moved"))


def encoder_of(tensors):
    return {name: value for name, value in tensors.items() if name.startswith("encoder/")}


def test_a_restore_without_the_hub_changes_no_bit(runs):
    whole, resumed = runs
    assert not changed(checkpoint(whole), checkpoint(resumed))
    assert whole.history == resumed.history


def test_the_run_records_the_commit_and_what_was_not_used(runs):
    record = json.loads((runs[1].path / "run.json").read_bytes())["sources"]["encoder"][-1]
    assert (record["location"], record["commit"]) == ("hf:org/tiny", OLD)
    assert "not used: pooler.dense.bias, pooler.dense.weight" in record["summary"]


def test_lora_leaves_the_models_own_weights_as_they_came(runs):
    first, last = (encoder_of(checkpoint(runs[0], step)) for step in (3, 6))
    assert {"/lora_" in name for name in changed(first, last)} == {True}
    stored = load_file(BERT / "model.safetensors")["encoder.layer.0.attention.self.query.weight"]
    np.testing.assert_array_equal(last[KERNEL], stored.T)


def test_the_saved_model_takes_a_pair_as_the_ids_that_its_asset_gives(runs, capsys):
    call = export(runs[1])
    assert "ids of the pair (text, other), padded with 0; see assets/tokenizer.json" in capsys.readouterr().out
    served = call({"text": padded_ids(f"{runs[1].path}.saved_model/assets", PAIRS)})
    answers, scores = zip(*expframe.load(runs[1].path, ["decode.scores=true"]).predict(RECORDS), strict=True)
    assert served == {"answer": list(answers), "score": pytest.approx(scores, abs=1e-6)}


def test_from_run_needs_no_hub_and_a_frozen_pattern_thaws(runs, hub):
    parts = [f"{key}.from_run={runs[0].path}" for key in ("model.encoder", "data.fields.text")]
    freeze = "model.encoder.freeze={only: 'table|layer0/.*', until_step: 1}"
    settings = ["train.steps=2", "train.checkpoint_every=1", "model.encoder.lr_scale=2"]
    run = expframe.train([*CLASSIFY, *parts, "data.fields.text.tokenizer.max_length=4", freeze, *settings])
    assert not hub.asked
    assert yaml.safe_load((run.path / "config.yaml").read_bytes())["model"]["encoder"]["path"] == "hf:org/tiny"
    assert run.predict(["ant bee cat dog"], component="encoder.output").shape == (1, 4, 16)
    start, frozen, thawed = (checkpoint(run, step) for step in range(3))
    theirs = checkpoint(runs[0], json.loads((runs[0].path / "run.json").read_bytes())["best_step"])
    update = theirs[f"{KERNEL}/lora_scale"] * theirs[f"{KERNEL}/lora_a"] @ theirs[f"{KERNEL}/lora_b"]
    np.testing.assert_allclose(start[KERNEL], theirs[KERNEL] + update, atol=1e-6)
    later = KERNEL.replace("layer0", "layer1")
    assert changed(start, frozen) & {KERNEL, later, "encoder/table"} == {later}
    assert changed(frozen, thawed) >= {KERNEL, later, "encoder/table"}


def test_a_revision_is_kept_though_the_branch_has_moved(hub, capsys):
    hub.main = NEW
    assert main([*COMMAND, f"model.encoder.path=hf:org/tiny@{OLD}", *PLAN]) == 0
    assert f"37 tensors from hf:org/tiny@{OLD[:12]}" in capsys.readouterr().out


@pytest.mark.parametrize("error_code", ["EntryNotFound", None])
def test_a_file_that_the_hub_or_a_mirror_lacks_is_not_taken_for_a_lost_connection(hub, capsys, error_code):
    hub.files[OLD], hub.error_code = {name: body for name, body in FILES.items() if name != "modules.json"}, error_code
    assert main(["mode=inspect", "input=hf:org/tiny"]) == 0
    printed = capsys.readouterr()
    assert "BERT, 2 layers of width 16; mean pooling\n" in printed.out
    assert "warning" not in printed.err


def test_a_cached_model_serves_offline_and_a_doubt_about_its_pooling_is_said(hub, monkeypatch, capsys):
    assert main(["mode=inspect", "input=hf:org/tiny"]) == 0
    next(Path(hub.constants.HF_HUB_CACHE).rglob("modules.json")).unlink()
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    assert main([*COMMAND, *PLAN]) == 0
    assert "its cache has no modules.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("status", "error_code", "message"),
    [
        (401, "RepoNotFound", "Check the name; a private or gated one needs `hf auth login`"),
        (403, "GatedRepo", "a private or gated one needs `hf auth login`"),
        (403, None, r"does not offer it \(403\). Check the name"),
    ],
)
def test_a_misspelt_or_gated_name_is_refused(hub, status, error_code, message):
    hub.files, hub.status, hub.error_code = {}, status, error_code
    with pytest.raises(UserError, match=f"hf:org/tiny cannot be fetched from Hugging Face: .*{message}"):
        expframe.train(COMMAND)
    assert not Path("outputs").exists()


def test_no_network_is_refused(hub, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="the hub does not answer"):
        expframe.train(COMMAND)
    assert not Path("outputs").exists()


def test_the_yaml_that_inspection_prints_trains(hub, capsys):
    assert main(["mode=inspect", "input=hf:org/tiny"]) == 0
    command, _, pasted = capsys.readouterr().out.partition("of your own:\n")
    assert f"+experiment=classify_hf model.encoder.path=hf:org/tiny@{OLD}\n" in command
    config = yaml.safe_load(pasted)
    assert config["model"]["encoder"]["path"] == f"hf:org/tiny@{OLD}"
    write_experiment("pasted", **config)
    run = expframe.train(["+experiment=pasted", "data.train.path=data.tsv", "train.steps=1", FEW_ADAPTERS])
    assert set(run.predict(WORDS)) <= {"early", "late"}


def test_a_fork_says_that_another_path_has_no_effect(runs, capsys):
    assert main([f"fork_from={runs[0].path}", "model.encoder.path=hf:org/other", "mode=plan"]) == 0
    assert "this has no effect: model.encoder.path" in capsys.readouterr().err


def test_the_second_half_of_a_pair_takes_its_tokenizer_from_the_run_too(runs, hub):
    parts = [f"{key}.from_run={runs[0].path}" for key in ("model.encoder", "data.fields.text")]
    assert main([*PAIRED, *parts, *PLAN]) == 0
    assert not hub.asked


def test_a_run_is_not_mistaken_for_a_model(runs, hub):
    with pytest.raises(UserError, match=r"is a run\. Take its encoder and its text field with `from_run`"):
        expframe.train([*CLASSIFY, f"model.encoder.path={runs[0].path}"])


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (["tuning=frozen"], "warm-start a new run from it"),
        (
            [FEW_ADAPTERS, "model.pre_classifier._target_=expframe.components.Dense", "model.pre_classifier.units=4"],
            "with from_run",
        ),
    ],
)
def test_no_fork_is_offered_to_another_head(runs, hub, capsys, change, advice):
    assert main([*PAIRED, *change, f"run_dir={runs[0].path}"]) == 2
    error = capsys.readouterr().err
    assert advice in error and "fork_from" not in error


def test_an_experiment_that_overrules_a_typed_tuning_says_so(capsys):
    write_experiment("own", defaults=["classify_hf", "_self_"], optimizer={"lr": 3e-5})
    for quiet in (["+experiment=own"], [CLASSIFY[0], "tuning=frozen"], [CLASSIFY[0], "tuning=lora"]):
        resolve(quiet)
    assert not capsys.readouterr().err
    assert resolve(["+experiment=own", "tuning=lora"]).config.optimizer.lr == 3e-5
    assert "tuning=lora does not set optimizer.lr" in capsys.readouterr().err


def test_a_frozen_classifier_is_exported_without_seeming_one_for_pipeline_and_serves_again_as_an_encoder(hub, capsys):
    run = expframe.train([*COMMAND, "tuning=frozen", "train.steps=1"])
    assert main(["mode=export", at(run), "format=hf", "output=exported"]) == 0
    assert "not for transformers' pipeline" in capsys.readouterr().out
    assert "id2label" not in json.loads(Path("exported/config.json").read_bytes())
    assert set(json.loads(Path("exported/labels.json").read_bytes())["label2id"]) == {"early", "late"}
    assert EncoderDescription.of(ModelFiles("exported")).modules == EncoderDescription.of(ModelFiles(str(BERT))).modules
