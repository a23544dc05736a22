"""mode=predict with `component`, and the same in Python."""

import io
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe.cli import main
from expframe.inference import outputs
from tests.support import at, checkpoint, snapshot, vocabulary, write_lines

PART = "_target_: expframe.components"
TEXTS = ["good day , good day", "bad", "", "day , good", "good", "bad , bad day"]


@pytest.fixture(scope="module")
def pairs(module_folder):
    """It has the inputs `text` and `other`, each with a mean of its own, and an embedding of its answer."""
    with module_folder():
        write_lines("train.tsv", ["text\tother\tlabel", *["good day ,\tbad\tyes", "bad\tgood day\tno"] * 10])
        return expframe.train(
            [
                "data={train: {path: train.tsv}, fields: {text: {}, other: {}, label: {kind: label, answer: true}}}",
                f"model.words={{{PART}.Embedding, dim: 4, inputs: {{ids: data.text}}}}",
                f"model.others={{{PART}.Embedding, dim: 3, inputs: {{ids: data.other}}}}",
                f"model.labels={{{PART}.Embedding, freeze: true, vocabulary: label, inputs: {{ids: data.label}}}}",
                f"model.mean={{{PART}.Pool, inputs: {{x: words}}}}",
                f"model.other_mean={{{PART}.Pool, inputs: {{x: others}}}}",
                f"model.both={{{PART}.Concat, inputs: {{a: mean, b: other_mean}}}}",
                f"model.head={{{PART}.Classifier, inputs: {{x: both, target: data.label}}}}",
                "train.steps=2",
                "logging.samples=0",
            ]
        )


def embedded(run, text):
    table, tokens = checkpoint(run)["words/table"], vocabulary(run, "text")
    return table[[tokens.index(word) for word in text.split()]]


def predict(run, component, *arguments):
    assert main(["mode=predict", at(run), f"component={component}", "output=out.npy", *arguments]) == 0
    return np.load("out.npy")


def test_vectors_follow_a_plain_file_of_the_one_field_that_they_depend_on_across_chunks(pairs, monkeypatch):
    monkeypatch.setattr(outputs, "_TEXTS_PER_CHUNK", 0)
    write_lines("in", TEXTS * 12)
    vectors = predict(pairs, "mean", "input=in", "decode.batch_size=2")
    means = [embedded(pairs, text).mean(0) if text else np.zeros(4) for text in TEXTS]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, means * 12, atol=1e-6)
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out.npy"]


def test_sequences_are_padded_with_zeros_and_their_lengths_can_be_asked_for(pairs, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    sequences, lengths = predict(pairs, "words", "decode.batch_size=2"), pairs.predict(TEXTS, component="words.length")
    assert sequences.shape == (6, 5, 4)
    assert lengths.tolist() == [5, 1, 0, 3, 1, 4]
    for text, sequence, length in zip(TEXTS, sequences, lengths, strict=True):
        np.testing.assert_array_equal(sequence[:length], embedded(pairs, text))
        assert not sequence[length:].any()
    np.testing.assert_array_equal(pairs.predict(TEXTS, component="words.output"), sequences)


def test_a_file_like_the_training_data_gives_the_column_that_the_output_needs(pairs):
    write_lines("in.tsv", ["text\tother\tlabel", "good\tbad\tyes", "bad\tgood day\tno"])
    both = pairs.predict([{"text": "good", "other": "bad"}, {"text": "bad", "other": "good day"}], component="both")
    np.testing.assert_array_equal(predict(pairs, "other_mean", "input=in.tsv"), both[:, 4:])


def test_a_head_gives_the_rows_of_its_answers_and_no_input_gives_no_rows(pairs):
    inputs = [{"text": text, "other": "bad"} for text in TEXTS]
    classes = vocabulary(pairs, "label")
    assert [classes[int(row)] for row in pairs.predict(inputs, component="head")] == pairs.predict(inputs)
    assert pairs.predict([], component="mean").shape == (0, 4)


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ("maen", "no component maen. Did you mean mean?"),
        ("words.outptu", "words has no output outptu. Did you mean words.output?"),
        ("words.table", "is a table. To write it as word vectors, use mode=export component=words"),
        ("labels", "is computed from an answer"),
        ("mean.length", "mean.output is not a sequence"),
        ("both", "field text is missing"),
    ],
)
def test_an_output_that_cannot_be_computed_is_refused(pairs, component, message):
    with pytest.raises(expframe.UserError, match=message.replace("?", r"\?")):
        pairs.predict(["good"], component=component)


def test_a_model_that_gives_no_answers_still_gives_vectors_but_not_its_loss(project):
    run = project.embed("train.steps=1")
    assert run.predict(["ant bee"], component="source_embedding").shape == (1, 2, 6)
    with pytest.raises(expframe.UserError, match=r"decoder\.output is a loss"):
        run.predict(["ant"], component="decoder")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input=in"], "must name an .npy file"),
        (["input=in", "output=out.txt"], "must name an .npy file"),
        (["input=out.npy", "output=out.npy"], "would destroy the file that input names"),
        (["input=in", "output=out.npy", "decode.scores=true"], "decode.scores would have no effect"),
        (["input=in.jsonl", "output=out.npy"], "line 2"),
    ],
)
def test_a_refused_command_changes_no_file(pairs, capsys, arguments, message):
    write_lines("in", TEXTS)
    write_lines("in.jsonl", ['{"text": "good"}', '{"text": [[1]]}'])
    np.save("out.npy", np.ones(2))
    before = snapshot(".")
    assert main(["mode=predict", at(pairs), "component=mean", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert snapshot(".") == before
