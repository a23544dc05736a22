"""Batches are bounded in tokens, and an example or a beam past a limit is refused."""

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.decode import DecodeConfig
from expframe.data.batches import by_length, split_long
from expframe.data.reading import collect
from expframe.inference import capacity
from tests.support import Project, at, built, sentences, write_lines

TRANSFORMER = (
    "+experiment=seq2seq_transformer",
    *(argument for argument in Project.SEQ2SEQ[1:] if "units" not in argument),
    *(f"model.{part}.{setting}" for part in ("encoder", "decoder") for setting in ("units=8", "layers=1")),
)


@pytest.fixture(scope="module")
def transformer(module_folder):
    with module_folder() as folder:
        Project(folder)
        with built(list(TRANSFORMER)) as (model, _, _):
            return model


def of_lengths(model, lengths):
    return collect([{"source": "ant " * length} for length in lengths], model.config.data, ["source"], "input")


def batches(model, lengths, **decode):
    found = capacity.Capacity(model, DecodeConfig(**decode)).batches(of_lengths(model, lengths))
    return [batch.tolist() for batch, _ in found]


def test_a_long_line_is_a_batch_of_its_own(transformer):
    assert batches(transformer, [9] * 30 + [5_000] + [9] * 29) == [[*range(30), *range(31, 60)], [30]]


def test_ordinary_sentences_are_batched_by_number_alone(transformer):
    lengths = np.random.default_rng(0).integers(1, 200, 150)
    by_number = by_length(of_lengths(transformer, lengths).lengths, np.arange(150), 64)
    assert batches(transformer, lengths, beam_size=12) == [batch.tolist() for batch in by_number]


def test_attention_and_the_beam_bound_a_batch(transformer):
    assert [len(batch) for batch in batches(transformer, [2_048] * 10)] == [4, 4, 2]
    assert [len(batch) for batch in batches(transformer, [5] * 10, beam_size=1_000)] == [4, 4, 2]
    assert [len(batch) for batch in batches(transformer, [5] * 2, beam_size=5_000)] == [1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_splitting_keeps_every_example_and_gives_each_its_room(seed):
    random = np.random.default_rng(seed)
    lengths, batch = (10 ** random.uniform(0, 4.5, 100)).astype(int), random.permutation(100)[:64]
    room = 20_000 // lengths
    parts = split_long(batch, lengths, room)
    assert sorted(np.concatenate(parts)) == sorted(batch)
    assert all(len(part) <= max(1, room[part].min()) for part in parts)


def test_a_transformers_limit_falls_with_the_memory(transformer, monkeypatch):
    examples = of_lengths(transformer, [100, 101, 16_384, 16_385])

    def too_long(memory):
        monkeypatch.setattr(capacity, "memory_limit", lambda: memory)
        return capacity.Capacity(transformer, DecodeConfig()).too_long(examples)

    assert list(too_long(4 * 4 * 100**2)) == [1, 2, 3]
    assert list(too_long(1e12)) == [3]
    assert too_long(1e12)[3].endswith("field source has 16,385 tokens, and a Transformer's limit is 16,384.")


def test_split_batches_give_the_same_answers_in_the_same_order(trained, monkeypatch):
    inputs = [*sentences(10, 1), "ant bee " * 20, "", *sentences(10, 2)]
    run = expframe.load(trained.path, ["decode.beam_size=3"])
    whole = run.predict(inputs)
    monkeypatch.setattr(capacity, "_BATCH_TOKENS", 8)
    assert run.predict(inputs) == whole
    assert trained.evaluate() == pytest.approx(trained.metrics["test"], rel=1e-4)


def test_prediction_names_the_line_that_is_past_the_limit(trained, monkeypatch, capsys):
    monkeypatch.setattr(capacity, "MAX_DECODED_TOKENS", 10)
    write_lines("input.txt", ["ant"] * 40 + ["bee " * 11, "cat " * 10, "dog " * 12])
    assert main(["mode=predict", at(trained), "input=input.txt", "output=answers.txt", "decode.batch_size=1"]) == 2
    assert (
        "input.txt, line 41: field source has 11 tokens, and a decoder's limit is 10. "
        "Split, shorten or remove it, and the 1 more like it."
    ) in capsys.readouterr().err


def test_a_classifier_has_no_limit_on_length_or_on_the_beam(classifier, monkeypatch):
    monkeypatch.setattr(capacity, "MAX_DECODED_TOKENS", 10)
    run = expframe.load(classifier.path, ["decode.beam_size=1000000"])
    assert run.predict(["bad", "good " * 70_000, "day"]) == ["neg", "pos", "meh"]


def test_a_beam_past_the_limit_is_refused(trained, capsys):
    assert main(["mode=evaluate", at(trained), "decode.beam_size=1000000"]) == 2
    assert "decode.beam_size is 1,000,000, and the limit is 10,000" in capsys.readouterr().err


def test_a_beam_that_cannot_fit_in_memory_is_refused(transformer, monkeypatch):
    monkeypatch.setattr("expframe.core.memory.memory_limit", lambda: 100_000)
    capacity.check_search(transformer, DecodeConfig(beam_size=100))
    with pytest.raises(UserError, match=r"decode\.beam_size=9000 needs at least"):
        capacity.check_search(transformer, DecodeConfig(beam_size=9_000))
