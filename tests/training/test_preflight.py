"""What would stop a run later is refused before it writes anything, and a run that has begun can always go on."""

import json
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.core import tf
from expframe.graph import explaining_out_of_memory
from expframe.inference import capacity
from expframe.training import preflight
from tests.support import translate, write_experiment, write_lines

PART = "_target_: expframe.components"
CLASSIFIER = (
    "data={train: {path: train.txt}, fields: {text: {}, label: {kind: label, answer: true}}}",
    f"model.words={{{PART}.Embedding, dim: 4, inputs: {{ids: data.text}}}}",
    f"model.mean={{{PART}.Pool, inputs: {{x: words}}}}",
    f"model.head={{{PART}.Classifier, inputs: {{x: mean, target: data.label}}}}",
    "train.steps=1",
)


@pytest.fixture
def classify():
    write_lines("train.txt", (f"{'pos' if number % 2 else 'neg'} text {number}" for number in range(40)))
    return lambda *overrides: expframe.train([*CLASSIFIER, *overrides])


@pytest.fixture
def limit_memory(monkeypatch):
    def limit(size):
        for module in ("expframe.core.memory", "expframe.training.preflight"):
            monkeypatch.setattr(f"{module}.memory_limit", lambda: size)

    return limit


def lengthen_line(project, split, number, tokens):
    lines = list(project.sources[split])
    lines[number - 1] = " ".join(["ant"] * tokens)
    write_lines(f"{split}.src", lines)
    write_lines(f"{split}.tgt", map(translate, lines))


@pytest.mark.parametrize(("metric", "problem"), [("MSE", "it scores numbers"), ("BLEU", "it scores text")])
def test_a_metric_of_the_wrong_kind_is_refused_with_advice_that_works(classify, metric, problem):
    write_experiment("own", metrics={"score": {"_target_": f"expframe.metrics.{metric}"}}, train={"monitor": "score"})
    with pytest.raises(UserError, match=f"metrics.score: {problem}") as refusal:
        classify("+experiment=own")
    assert not Path("outputs").exists()
    advice = str(refusal.value).partition("add: ")[2].split()
    assert list(classify("+experiment=own", *advice).metrics["dev"]) == ["loss"]


def test_a_run_that_began_with_a_meaningless_metric_goes_on_with_a_warning(classify, monkeypatch, capsys):
    metric = "metrics.chrf={_target_: expframe.metrics.ChrF}"
    with monkeypatch.context() as patch:
        patch.setattr("expframe.inference.predictor.check_references", lambda *arguments: None)
        classify(metric)
    assert classify(metric, "train.steps=2").step == 2
    assert "metrics.chrf means nothing here" in capsys.readouterr().err


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_held_out_line_past_the_limit_is_named_before_training(project, monkeypatch, split):
    monkeypatch.setattr(capacity, "MAX_DECODED_TOKENS", 10)
    lengthen_line(project, split, number=7, tokens=11)
    with pytest.raises(UserError, match=rf"{split}\.tgt, line 7: field target has 11 tokens"):
        project.count(*project.TEST, "run_dir=run")
    assert not Path("run").exists()


def test_a_run_goes_on_without_the_dev_line_that_is_past_the_limit(project, monkeypatch, capsys):
    lengthen_line(project, "dev", number=7, tokens=11)
    project.count()
    monkeypatch.setattr(capacity, "MAX_DECODED_TOKENS", 10)
    run = project.count("train.steps=5")
    assert (run.status, run.step) == ("finished", 5)
    assert "Dev scores leave out every such example: 1 in all" in capsys.readouterr().err


def test_a_changed_signature_of_the_monitored_score_gets_a_warning(classify, capsys):
    write_lines("train.txt", ["label\ttext", *(f"a reply of kind {number % 2}\ttext {number}" for number in range(40))])
    settings = ["metrics.bleu={_target_: expframe.metrics.BLEU}", "train.monitor=bleu"]
    manifest = classify(*settings).path / "run.json"
    stored = json.loads(manifest.read_text("utf-8"))
    stored["signatures"]["dev"]["bleu"] = "version:1.0"
    manifest.write_text(json.dumps(stored), "utf-8")
    classify(*settings, "train.steps=2")
    assert "the best dev bleu so far was computed as version:1.0" in capsys.readouterr().err


def test_a_beam_for_the_test_set_is_checked_before_training(project):
    with pytest.raises(UserError, match=r"decode\.beam_size is 1,000,000"):
        project.count("decode.beam_size=1000000", "run_dir=run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("units=1000000", r"training this model needs at least .* Its largest part is model\.encoder"),
        ("units=10000000000", r"model\.encoder: .* more than TensorFlow can index"),
        ("layers=1000000", r"model\.encoder\.layers"),
    ],
)
def test_a_huge_model_is_refused_before_it_is_allocated(project, limit_memory, setting, message):
    limit_memory(10**10)
    with pytest.raises(UserError, match=message):
        project.train(f"model.encoder.{setting}", "run_dir=run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_batch_that_cannot_fit_names_its_longest_line_and_the_advice_works(project, limit_memory):
    limit_memory(10**6)
    lengthen_line(project, "train", number=9, tokens=500)
    settings = ["train.steps=5", "run_dir=run"]
    with pytest.raises(UserError, match=r"batch of 16 examples needs .* 500 tokens \(train\.src, line 9\)"):
        project.train(*settings, "data.max_length=500")
    assert not Path("run").exists()
    assert project.train(*settings, "data.max_length=50").status == "finished"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError("Unable to allocate 7 TiB for an array with shape (1000, 20)"), "the model"),
        (
            tf.errors.ResourceExhaustedError(None, None, "OOM with shape[1000,20] [[{{node train/encoder/MatMul}}]]"),
            "model.encoder",
        ),
    ],
    ids=["NumPy", "TensorFlow"],
)
def test_a_failed_allocation_is_a_user_error(error, message):
    with pytest.raises(UserError) as refusal, explaining_out_of_memory(preflight.MEMORY_ADVICE):
        raise error
    assert str(refusal.value) == f"memory ran out in {message}, for an array of 1,000 x 20. {preflight.MEMORY_ADVICE}"


def test_a_full_disk_is_not_taken_for_a_lack_of_memory():
    with pytest.raises(tf.errors.ResourceExhaustedError), explaining_out_of_memory():
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")
