"""Run folders that earlier versions wrote. They are never regenerated: a new format adds a folder beside them.

These tests use only public names and files on disk, so that they hold unchanged while internals move.
"""

import json
import shutil
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.support import CHECKOUT, checkpoint

FIXTURES = CHECKOUT / "tests" / "fixtures"
RUNS = sorted(file.parent for file in FIXTURES.glob("format_*/*/run.json"))


def read_json(path):
    return json.loads(Path(path).read_bytes())


def manifest(folder):
    return read_json(Path(folder) / "run.json")


def assert_matches(actual, recorded, where="result"):
    """Floats may differ as they do between CPUs, and mappings may have gained keys."""
    if isinstance(recorded, dict):
        assert recorded.keys() <= actual.keys(), where
        for key, value in recorded.items():
            assert_matches(actual[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(actual) == len(recorded), where
        for index, value in enumerate(recorded):
            assert_matches(actual[index], value, f"{where}[{index}]")
    elif isinstance(recorded, float):
        assert actual == pytest.approx(recorded, rel=1e-3, abs=1e-5), where
    else:
        assert (actual.decode() if isinstance(actual, bytes) else actual) == recorded, where


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def expected(request):
    """Puts an old run where its command left it, and gives what the version that wrote it did with it."""
    run = request.param
    recorded = read_json(run.with_name("expected.json"))[run.name]
    shutil.copytree(run.with_name("project"), ".", dirs_exist_ok=True)
    shutil.copytree(run, recorded["folder"])
    return recorded


def test_every_format_has_its_fixtures(project):
    current = manifest(project.count().path)["format"]
    assert {manifest(run)["format"] for run in RUNS} == set(range(1, current + 1))


def test_an_old_run_predicts_as_it_did_and_is_reported(expected, capsys):
    folder, inputs = expected["folder"], expected["inputs"]
    assert_matches(expframe.load(folder).predict(inputs), expected["predictions"])
    for override, predictions in expected.get("predictions_with", {}).items():
        assert_matches(expframe.load(folder, [override]).predict(inputs), predictions, override)
    assert main(["mode=report", "input=outputs"]) == 0
    assert "finished" in capsys.readouterr().out


def test_the_original_command_finds_an_old_run_and_continues_as_it_would_have(expected):
    folder, continued = Path(expected["folder"]), expected["continued"]
    original = manifest(folder)["starts"][0]["command"]
    command = [argument for argument in original if not argument.startswith(("run_dir=", "train.steps="))]
    history = [line for line in expframe.load(folder).history if line["step"] < expected["step"]]

    run = expframe.train([*command, f"train.steps={continued['train_steps']}"])

    assert run.path.samefile(folder)
    assert list(Path("outputs").glob("*/*")) == [folder]
    assert [start["kind"] for start in manifest(folder)["starts"]] == continued["starts"]
    assert_matches(manifest(folder), continued["manifest"], "run.json")
    assert run.history[: len(history)] == history
    assert_matches([line for line in run.history if line["step"] > expected["step"]], continued["history"], "history")
    assert_matches(json.loads(checkpoint(run, run.step)["expframe/state"]), continued["state"], "state")


@pytest.mark.parametrize("name", ["graft", "translation"])
def test_a_moved_old_run_continues_from_its_stored_config(name):
    recorded = read_json(FIXTURES / "format_1" / "expected.json")[name]
    shutil.copytree(FIXTURES / "format_1" / name, "run")
    run = expframe.train(["run_dir=run", f"train.steps={recorded['step'] + 3}"])
    last = [line for line in run.history if line["split"] == "dev"][-1]
    assert_matches(last, {"step": recorded["step"] + 3, "loss": recorded["dev_loss_3_steps_on"]})


def test_an_old_run_exports_the_saved_model_that_it_did(expected):
    assert main(["mode=export", f"run_dir={expected['folder']}", "output=saved_model"]) == 0
    # Only now, because expframe sets TensorFlow's options when it is the first to import it.
    import tensorflow as tf

    model, recorded = tf.saved_model.load("saved_model"), expected["saved_model"]
    for name, outputs in recorded["outputs"].items():
        signature = model.signatures[name]
        specs = signature.structured_input_signature[1]
        inputs = {field: tf.constant(values, specs[field].dtype) for field, values in recorded["inputs"].items()}
        assert_matches({key: value.numpy().tolist() for key, value in signature(**inputs).items()}, outputs, name)


def test_a_newer_format_is_refused():
    newer = max(manifest(run)["format"] for run in RUNS) + 1
    shutil.copytree(RUNS[0], "run")
    Path("run/run.json").write_text(json.dumps(manifest("run") | {"format": newer}))
    with pytest.raises(UserError, match=f"has format {newer}.*Upgrade expframe"):
        expframe.train(["run_dir=run"])
