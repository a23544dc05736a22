import json
import math
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe.cli import main
from tests.inference.tiny_heads import dev_examples, train_head
from tests.support import Project, at, vocabulary

LISTS = ["decode.scores=true", "decode.n_best=3", "decode.beam_size=3"]


@pytest.fixture(scope="module")
def translators(module_folder):
    """An LSTM, and a Transformer with LoRA whose head has another name."""
    with module_folder() as folder:
        project = Project(folder)
        inputs = "{memory: source_embedding, embedding: target_embedding.table, target: data.target}"
        head = f"_target_: expframe.components.TransformerDecoder, inputs: {inputs}, units: 8, layers: 1, heads: 2"
        common = [argument for argument in project.SEQ2SEQ if not argument.startswith(("model.enc", "model.dec"))]
        transformer = ["model.encoder=null", "model.decoder=null", f"model.writer={{{head}, lora: {{rank: 2}}}}"]
        return project.train("optimizer.lr=0.05"), expframe.train([*common, *transformer, "optimizer.lr=0.05"])


@pytest.fixture(scope="module")
def classifiers(module_folder):
    with module_folder():
        return train_head("label"), train_head("label", "seed=1", "model.embedding.dim=6")


def joined(first, *others):
    return f"ensemble={json.dumps([str(getattr(run, 'path', run)) for run in (first, *others)])}"


def load(run, *overrides):
    return expframe.load(run.path, ["decode.scores=true", *overrides])


def two_runs(sort):
    return train_head(sort), train_head(sort, "seed=1"), dev_examples(sort)


def test_a_decoder_with_its_copy_gives_its_own_lists_scores_and_metrics(translators):
    run, sources = translators[0], ["ant bee", "", "hen fox cat dog"]
    copy = joined(shutil.copytree(run.path, "copy"))
    assert load(run, *LISTS, copy).predict(sources) == load(run, *LISTS).predict(sources)
    assert run.evaluate([copy, "decode.beam_size=1"]) == run.metrics["dev"]


def test_a_classifier_with_its_copies_gives_its_own_lists_scores_and_metrics(classifiers):
    run, examples = classifiers[0], dev_examples("label")
    copies = joined(shutil.copytree(run.path, "copy"), run)
    together, alone = load(run, *LISTS, copies), load(run, *LISTS)
    assert together.predict(examples) == alone.predict(examples)
    assert together.score(examples) == alone.score(examples)
    assert together.evaluate() == run.metrics["dev"]


def test_an_lstm_and_a_transformer_search_by_the_mean_probability_of_each_token(translators):
    first, second = translators
    settings = ["decode.n_best=6", "decode.beam_size=6", "decode.max_length=2", "decode.min_length=2"]
    together = load(first, joined(second), *settings)
    answers, scores = zip(*together.predict(["ant bee"])[0], strict=True)

    def probabilities(length):
        """[runs, answers]: of the first tokens. An answer that is as long as the limit has no end to score."""
        starts = [{"source": "ant bee", "target": answer.split()[:length]} for answer in answers]
        return np.exp([load(run, f"decode.max_length={length}").score(starts) for run in translators])

    one, two = probabilities(1), probabilities(2)
    assert len(answers) == 6 and not np.allclose(*two, rtol=0.1)
    assert scores == pytest.approx(np.log(one.mean(0) * (two / one).mean(0)), abs=1e-5)
    assert together.score([{"source": "ant bee", "target": answer} for answer in answers]) == pytest.approx(scores)


def test_the_loss_of_decoders_is_that_of_their_mean_probabilities(translators):
    first, second = translators
    sources, targets = (Path(first.config["data"]["dev"][name]).read_text() for name in ("source", "target"))
    pairs = [{"source": a, "target": b} for a, b in zip(sources.splitlines(), targets.splitlines(), strict=True)]
    together = load(first, joined(second), "metrics=null", "train.monitor=loss")
    tokens = len(targets.split()) + len(pairs)
    assert together.evaluate()["loss"] == pytest.approx(-sum(together.score(pairs)) / tokens, rel=1e-5)


def test_classifiers_predict_score_and_evaluate_by_their_mean_probabilities(classifiers, capsys):
    (first, second), examples = classifiers, dev_examples("label")
    classes = vocabulary(first, "answer")
    mean = np.mean([run.predict(examples, component="head.probabilities") for run in classifiers], 0)
    right = [classes.index(example["answer"]) for example in examples]
    together = load(first, joined(second))
    answers, scores = zip(*together.predict(examples), strict=True)
    assert list(answers) == [classes[row] for row in mean.argmax(1)]
    assert scores == pytest.approx(np.log(mean.max(1)), abs=1e-5)
    assert together.score(examples) == pytest.approx(np.log(mean[range(len(right)), right]), abs=1e-5)
    assert main(["mode=evaluate", at(first), joined(second), "output=out.json"]) == 0
    assert f"step 3 of {first.path} + step 3 of {second.path} on 12 examples" in capsys.readouterr().out
    assert json.loads(Path("out.json").read_text()) == {
        "step": 3,
        "ensemble": [{"run": str(second.path), "steps": [3]}],
        "split": "dev",
        "loss": pytest.approx(-np.log(mean[range(len(right)), right]).mean(), abs=1e-5),
        "accuracy": pytest.approx(np.mean(mean.argmax(1) == right)),
    }


def test_labels_are_chosen_by_their_mean_probability_and_the_mean_threshold():
    first, second = (train_head("labels", f"seed={seed}", f"model.head.threshold=0.{seed}") for seed in (2, 4))
    examples, classes = dev_examples("labels"), np.array(vocabulary(first, "answer"))
    mean = np.mean([run.predict(examples, component="head.probabilities") for run in (first, second)], 0)
    assert ((mean > 0.2) & (mean < 0.3)).any() and ((mean > 0.3) & (mean < 0.4)).any()
    answers, scores = zip(*load(first, joined(second)).predict(examples), strict=True)
    assert list(answers) == [frozenset(classes[row >= 0.3]) for row in mean]
    assert scores == pytest.approx(np.log(np.where(mean >= 0.3, mean, 1 - mean)).sum(1), abs=1e-5)


def test_regressors_give_their_mean_and_its_loss():
    first, second, examples = two_runs("number")
    mean = np.mean([run.predict(examples) for run in (first, second)], 0)
    together = expframe.load(first.path, [joined(second)])
    assert together.predict(examples) == pytest.approx(mean, abs=1e-5)
    error = np.mean((mean - [example["answer"] for example in examples]) ** 2)
    assert together.evaluate() == pytest.approx({"loss": error, "mse": error}, rel=1e-4)


@pytest.mark.parametrize("sort", ["tags", "crf"])
def test_taggers_take_the_mean_of_each_tag_and_crfs_the_geometric_mean_of_each_path(sort):
    first, second, _ = two_runs(sort)
    paths = [list(path) for path in product(vocabulary(first, "answer"), repeat=2)]
    examples = [{"text": "ant hen", "answer": path} for path in paths]
    each = np.exp([run.score(examples) for run in (first, second)]).reshape(2, 3, 3)
    joint = np.sqrt(each.prod(0)) if sort == "crf" else np.outer(each.sum(2).mean(0), each.sum(1).mean(0))
    expected, together = np.ravel(joint / joint.sum()), load(first, joined(second))
    assert np.exp(together.score(examples)) == pytest.approx(expected, abs=1e-5)
    assert together.predict(["ant hen"]) == [
        (paths[expected.argmax()], pytest.approx(math.log(expected.max()), abs=1e-5))
    ]
    if sort == "tags":
        with pytest.raises(expframe.UserError, match=r"model.head of .*crf/default cannot be averaged with model.head"):
            load(first, joined(train_head("crf"))).predict(["ant"])


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("data.fields.text.vocab.max_size=5", "the vocabulary of its field text has 9 entries, and not 12"),
        ("data.fields.text.tokenizer=whitespace", "its field text has tokenizer=whitespace, and not punctuation"),
    ],
)
def test_a_run_that_reads_text_differently_is_refused_with_its_field(classifiers, change, difference):
    other = train_head("label", change, "train.steps=1")
    with pytest.raises(expframe.UserError) as refusal:
        load(classifiers[0], joined(other)).predict(["ant"])
    assert f"{other.path} cannot join {classifiers[0].path}, as {difference}." in str(refusal.value)


def test_what_an_ensemble_cannot_do_is_refused(classifiers, translators, capsys):
    first, second = classifiers
    for arguments, message in [
        (["mode=export", "output=model", joined(second)], "ensemble has no effect in mode=export"),
        (["mode=train", joined(second)], "ensemble has no effect in mode=train"),
        (["mode=predict", "component=pool", joined(second)], "combines only answers"),
        (["mode=evaluate", "ensemble=[absent]"], "ensemble: there is no run in absent"),
        (["mode=evaluate", joined(translators[0])], "its fields are source, target, and not text, answer"),
    ]:
        assert main([at(first), *arguments]) == 2
        assert message in capsys.readouterr().err
    together = load(first, joined(second))
    for call in (lambda: together.predict(["ant"], component="pool"), lambda: together.vectors("embedding")):
        with pytest.raises(expframe.UserError, match="combines only answers"):
            call()


def test_ensemble_does_not_change_which_run_a_command_means():
    run = train_head("label")
    assert main(["+experiment=label", "mode=evaluate", joined(run)]) == 0
    assert "ensemble" not in run.config
