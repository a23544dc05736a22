"""What format=hf and format=peft write and refuse. test_export_in_oracle.py loads the folders with their libraries."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import expframe
from expframe.cli import main
from tests.huggingface.exported import LABELS, MODELS, export, part, read_json, train
from tests.support import at, checkpoint, snapshot, vocabulary, write_lines

QUERY = "encoder/layer0/attention/query/kernel"


def head(name, x):
    return part(name, "Classifier", x=x, target="data.label")


@pytest.fixture(scope="module")
def adapted(module_folder):
    """BERT with LoRA, whose source is gone. It has a head of each shape, and `head=` chooses among them."""
    with module_folder():
        source = shutil.copytree(MODELS / "bert", Path("source").absolute())
        run = train(
            "classify_hf",
            source,
            "run",
            "tuning=lora",
            "model.encoder.lora.only='.*(query|value)/kernel'",
            "data.fields.text.tokenizer.max_length=12",
            head("on_pooled", "encoder.pooled"),
            head("on_first", "encoder.first"),
            part("narrow", "Dense", "units: 3, activation: tanh", x="encoder.first"),
            head("on_narrow", "narrow"),
            part("sum", "Pool", "kind: sum", x="encoder"),
            head("on_sum", "sum"),
            "head=classifier",
        )
        shutil.rmtree(source)
        return run


@pytest.fixture(scope="module")
def fine_tuned(module_folder):
    with module_folder():
        return train("similarity_hf", "distilbert", "run", "model.encoder.freeze.except='layer1/.*'")


def test_a_classifier_has_merged_weights_its_head_its_labels_and_the_runs_length(adapted, capsys):
    assert export(adapted, "hf", "out") == 0
    assert "For model.on_pooled, export again with head=on_pooled" in capsys.readouterr().err
    tensors, ours, config = load_file("out/model.safetensors"), checkpoint(adapted), read_json("out/config.json")
    update = ours[f"{QUERY}/lora_a"] @ ours[f"{QUERY}/lora_b"] * 16 / 8
    assert np.abs(update).max() > 0.01
    query = tensors["bert.encoder.layer.0.attention.self.query.weight"]
    np.testing.assert_allclose(query.T, ours[QUERY] + update, atol=1e-6)
    np.testing.assert_array_equal(tensors["bert.pooler.dense.weight"].T, ours["pre_classifier/kernel"])
    np.testing.assert_array_equal(tensors["classifier.weight"], ours["classifier/kernel"])
    assert config["architectures"] == ["BertForSequenceClassification"]
    assert list(config["id2label"].values()) == vocabulary(adapted, "label")
    assert sorted(config["label2id"]) == sorted(LABELS)
    assert read_json("out/tokenizer_config.json")["model_max_length"] == 12
    assert len(Tokenizer.from_file("out/tokenizer.json").encode("ant " * 50)) == 12
    assert len({file.stat().st_mode for file in Path("out").iterdir()}) == 1


def test_an_adapter_holds_the_factors_and_the_head_and_names_its_base(adapted):
    assert export(adapted, "peft", "out") == 0
    tensors, config = load_file("out/adapter_model.safetensors"), read_json("out/adapter_config.json")
    factor = tensors["base_model.model.bert.encoder.layer.0.attention.self.query.lora_B.weight"]
    np.testing.assert_array_equal(factor.T, checkpoint(adapted)[f"{QUERY}/lora_b"])
    assert len(tensors) == 2 * len(config["target_modules"]) + 4 == 12
    assert (config["r"], config["lora_alpha"], config["modules_to_save"]) == (8, 16, ["classifier", "pooler"])
    assert config["base_model_name_or_path"] == str(adapted.path.with_name("source"))


def test_a_model_on_pooled_keeps_its_head_and_starts_another_run_without_it(adapted):
    assert export(adapted, "hf", "out", "head=on_pooled") == 0
    modules = [module["path"] for module in read_json("out/modules.json")]
    assert modules == ["", "1_Pooling", "2_Normalize", "3_Dense"]
    weight = load_file("out/3_Dense/model.safetensors")["linear.weight"]
    np.testing.assert_array_equal(weight, checkpoint(adapted)["on_pooled/kernel"])
    again = train("similarity_hf", Path("out").absolute(), "again", "tuning=frozen", "train.steps=0")
    write_lines("texts", texts := ["ant bee, cat", "Über 猫", "hen " * 20])
    assert main(["mode=predict", at(again), "component=encoder.pooled", "input=texts", "output=vectors.npy"]) == 0
    np.testing.assert_allclose(np.load("vectors.npy"), adapted.predict(texts, component="encoder.pooled"), atol=1e-5)


def test_a_cosine_head_is_given_as_a_formula(fine_tuned):
    run = fine_tuned
    assert export(run, "hf", "out") == 0
    scale, *_, bias = read_json("out/expframe.json")["notes"][0].partition("score is ")[2].split()
    first, second = run.predict(["ant", "bee cat"], component="encoder.pooled")
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    score = run.predict([{"text": "ant", "other": "bee cat"}])
    assert score == pytest.approx([float(scale) * cosine + float(bias)], abs=1e-4)


@pytest.mark.slow
def test_a_fine_tuned_run_has_no_adapter_and_nor_has_its_fork_with_lora(fine_tuned, capsys):
    assert export(fine_tuned, "peft", "out") == 2
    assert "trained without LoRA" in capsys.readouterr().err
    with_lora = ["model.encoder.lora.only=table", "model.encoder.freeze=false"]
    assert export(expframe.train([f"fork_from={fine_tuned.path}", "run_dir=fork", *with_lora]), "peft", "out") == 2
    assert "began from others" in capsys.readouterr().err


@pytest.mark.slow
def test_an_adapter_over_weights_from_another_run_is_refused(adapted, capsys):
    warm = f"model.encoder.init.checkpoint={adapted.path}"
    run = train("classify_hf", "bert", "run", "tuning=lora", "model.encoder.lora.only=table", warm, "train.steps=0")
    assert export(run, "peft", "out") == 2
    assert "began from others" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["head=on_first"], "exactly one PreClassifier between encoder.first and its head, and this model has nothing"),
        (["head=on_narrow"], "this model has model.narrow there"),
        (["head=on_sum"], "no place for model.sum, a Pool"),
        (["component=encoder"], "`component` and `binary` are for word vectors"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(adapted, capsys, arguments, message):
    assert export(adapted, "hf", "out", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_two_encoders_and_a_pair_of_texts_on_pooled_are_refused(capsys):
    second = part("other_encoder", "PretrainedEncoder", "path: '${model.encoder.path}'", ids="data.other")
    pair = ["data.fields.other={}", "data.fields.text.tokenizer.pair=other", head("classifier", "encoder.pooled")]
    for folder, experiment, overrides, message in [
        ("two", "similarity_hf", [second], "two different models"),
        ("pair", "classify_hf", [*pair, "model.pre_classifier=null"], "holds a pair of texts"),
    ]:
        assert export(train(experiment, "bert", folder, *overrides, "train.steps=0"), "hf", "out") == 2
        assert message in capsys.readouterr().err


def test_a_model_without_an_encoder_is_refused(project, capsys):
    assert export(project.count("train.steps=0"), "hf", "out") == 2
    assert "does not start from a Hugging Face model" in capsys.readouterr().err


def test_only_an_earlier_export_is_replaced_and_only_by_a_whole_one(adapted, monkeypatch, capsys):
    def disk_full(*arguments):
        raise SafetensorError("No space left on device")

    shutil.copytree(MODELS / "bert", "downloaded")
    for output in ("out", "annotated"):
        Path(output).mkdir()
    assert export(adapted, "peft", "out") == 0
    shutil.copytree("out", "annotated", dirs_exist_ok=True)
    Path("annotated/README.md").write_text("mine")
    before = snapshot(".")
    with monkeypatch.context() as patch:
        patch.setattr("safetensors.numpy.save_file", disk_full)
        for output, message in {"downloaded": "is no export", "annotated": "README.md", "out": "No space"}.items():
            assert export(adapted, "hf", output) == 2
            assert message in capsys.readouterr().err
    assert snapshot(".") == before
    assert export(adapted, "hf", "out") == 0
    assert not list(Path("out").glob("adapter*"))
