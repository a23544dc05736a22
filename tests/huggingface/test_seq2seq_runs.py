"""seq2seq_hf on the tiny models: what a user can do with a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.huggingface.support import copy_model, edit_json
from tests.support import TINY_MODELS, at, changed, checkpoint, export, padded_ids, sentences, write_lines

SOURCES = list(dict.fromkeys(sentences(40, 0)))
TRANSLATE = (
    "+experiment=seq2seq_hf",
    "model.translator.path=model",
    "data.train={source: train.src, target: train.tgt}",
    "data.dev_size=3",
    "train.batch_size=8",
    "logging.samples=0",
    "decode.max_length=8",
)


@pytest.fixture(autouse=True)
def corpus():
    write_lines("train.src", SOURCES)
    write_lines("train.tgt", (" ".join(reversed(text.split())) for text in SOURCES))


def train(*overrides):
    return expframe.train([*TRANSLATE, *overrides])


def exported(run, form="hf"):
    assert main(["mode=export", at(run), f"format={form}", f"output={form}"]) == 0
    return Path(form)


def test_a_run_continues_bit_for_bit_without_its_model_and_every_export_answers_as_it_does(capsys):
    copy_model("t5")
    settings = "model.translator.dropout=0.2", "data.fields.source.prefix='ant:'", "decode.beam_size=2"
    whole = train(*settings, "train.steps=4", "run_dir=whole")
    train(*settings, "train.steps=2", "run_dir=halves")
    shutil.rmtree("model")
    assert Path("halves/components").stat().st_mode == Path("halves/vocab").stat().st_mode
    halves = train(*settings, "train.steps=4", "run_dir=halves")
    assert not changed(checkpoint(whole), checkpoint(halves))
    assert "translator/table" in changed(checkpoint(halves, 2), checkpoint(halves, 4))

    run, texts = expframe.load("halves", ["decode.scores=true"]), [*SOURCES[:3], ""]
    answers, scores = zip(*run.predict(texts), strict=True)
    assert (answers[-1], scores[-1]) == ("", 0)
    call = export(run)
    served = call({"source": padded_ids("halves.saved_model/assets", [f"ant: {text}" for text in texts[:3]])})
    assert served["score"] == pytest.approx(scores[:3], abs=1e-4)
    assert "ids with 'ant: ' before the text" in capsys.readouterr().out

    exported(run).rename("model")
    assert json.loads(Path("model/generation_config.json").read_bytes())["num_beams"] == 2
    again = train("data.fields.source.prefix='ant: '", "train.steps=0", "run_dir=again")
    assert expframe.load(again.path, ["decode.scores=true"]).predict(texts) == run.predict(texts)
    assert expframe.load("halves", ["decode.scores=true", "ensemble=[whole]"]).predict(texts) == run.predict(texts)


def test_the_models_own_search_settings_hold_until_decode_overrides_them_and_scores_are_those_of_mode_score():
    copy_model("marian")
    edit_json(Path("model/generation_config.json"), num_beams=3, no_repeat_ngram_size=1, min_length=4)
    run = train("train.steps=0", "decode.max_length=null")
    listing = expframe.load(run.path, ["decode.n_best=3", "decode.scores=true"])
    assert all(len(ranked) == 3 for ranked in listing.predict(SOURCES[:4]))
    free = expframe.load(run.path, ["decode.no_repeat_ngram_size=0", "decode.beam_size=1", "decode.scores=true"])
    # For this source, greedy search says the same words again and again, up to the limit.
    source = "ant bee cat dog eel fox gnu hen " * 4 + "hen."
    ((answer, score),) = free.predict([source])
    assert (len(answer.split()), set(answer.split())) == (12, {"lee", "tac"})
    assert listing.predict([source])[0][0][0].split().count("lee") <= 1
    assert free.score([{"source": source, "target": answer}]) == pytest.approx([score], abs=1e-4)


@pytest.mark.parametrize(
    ("tuning", "learned"), [("lora", r"/lora_"), pytest.param("frozen", r"translator/decoder/", marks=pytest.mark.slow)]
)
def test_only_what_tuning_names_learns(tuning, learned):
    copy_model("bart")
    run = train(f"tuning={tuning}", "train.steps=2", "train.checkpoint_every=1")
    names = {name for name in changed(checkpoint(run, 0), checkpoint(run, 2)) if name.startswith("translator/")}
    assert names
    assert all(learned in name for name in names)
    if tuning == "lora":
        config = json.loads((exported(run, "peft") / "adapter_config.json").read_bytes())
        assert config["task_type"] == "SEQ_2_SEQ_LM"
        assert "decoder.layers.1.encoder_attn.q_proj" in config["target_modules"]


def test_tuning_and_the_prefix_apply_to_a_stored_run_as_to_the_experiment(capsys):
    copy_model("t5")
    parent = train("data.fields.source.prefix='ant:'", "train.steps=1", "run_dir=parent")
    fork = expframe.train(["fork_from=parent", "tuning=lora", "data.fields.source.prefix='hen:'", "train.steps=2"])
    assert (fork.config["optimizer"]["lr"], fork.config["model"]["translator"]["lora"]["rank"]) == (0.001, 8)
    assert len(expframe.load(fork.path, ["tuning=lora"]).predict(SOURCES[:2])) == 2
    with pytest.raises(UserError, match="its field source has prefix='hen:', and not 'ant:'"):
        expframe.load(parent.path, [f"ensemble=[{fork.path}]"]).predict(SOURCES[:2])
    assert "it will take no step" not in capsys.readouterr().err
    expframe.train(["fork_from=parent", "train.steps=1"])
    assert "a fork counts on from step 1, so it will take no step" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "gpt2"])
def test_inspect_describes_each_family(family, capsys):
    assert main(["mode=inspect", f"input={TINY_MODELS / family}"]) == 0
    assert ("PretrainedLanguageModel" if family == "gpt2" else "PretrainedSeq2Seq") in capsys.readouterr().out


def test_characters_that_the_vocabulary_lacks_and_a_missing_prefix_are_pointed_out(capsys):
    copy_model("t5", task_specific_params={"reverse": {"prefix": "reverse: "}})
    write_lines("train.tgt", ["ant Ω bee Ω", "cat é", *SOURCES[2:]])
    assert main([*TRANSLATE, "mode=plan"]) == 0
    warnings = " ".join(capsys.readouterr().err.split())
    assert f"target has characters that its vocabulary lacks in 2 of {len(SOURCES)} examples" in warnings
    assert "cannot write them: 'Ω' (2), 'é' (1). The first is train.tgt, line 1." in warnings
    assert "data.fields.source.prefix='reverse:'" in warnings


@pytest.mark.parametrize(
    ("family", "override", "message"),
    [
        ("gpt2", "seed=0", "has no encoder. Use it as a PretrainedLanguageModel"),
        ("t5", "data.fields.target.prefix=ant", "a `prefix` tells a pretrained model its task"),
        ("t5", "data.fields.target.tokenizer=whitespace", "it needs the ids of its own tokenizer"),
        ("bart", "data.fields.target.tokenizer.max_length=48", "takes 3 to 46 tokens"),
    ],
)
def test_a_mismatch_of_fields_and_model_is_refused(family, override, message):
    copy_model(family)
    with pytest.raises(UserError, match=message):
        train(override)


def test_marians_two_languages_are_split_by_their_own_models_and_a_language_code_is_one_token():
    from expframe.huggingface.tokenizer import ModelTokenizer

    source, target = (ModelTokenizer.load(str(TINY_MODELS / "marian"), None, False, False, side) for side in (0, 1))
    assert [source.tokens[row] for row in source.split([">>de<< dog  hen"])[0]] == [">>de<<", "▁dog", "▁hen"]
    assert len(target.split(["dog"])[0]) > 1
    assert np.ravel(target.split(["god"])).size == 1
