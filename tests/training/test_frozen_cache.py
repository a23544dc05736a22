import os
import re
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.cluster import Cluster, Member
from expframe.data.vocabulary import SPECIALS
from expframe.files import records
from expframe.files.cache import cache_root
from expframe.runs.job import resolve
from expframe.training import frozen_cache, frozen_outputs
from expframe.training.trainer import Trainer
from tests.support import CHECKOUT, WORDS, changed, checkpoint, sentences, write_experiment, write_lines

DEEP = "tests.training.frozen_plugins.Deep"
TRAIN, DEV = 48, 10


def component(name, inputs, **settings):
    return {"_target_": name if "." in name else f"expframe.components.{name}", "inputs": inputs, **settings}


def write_project():
    """An epoch is 6 steps. The frozen weights come from files, so the seed changes only the head and the order."""
    for split, count in ("train", TRAIN), ("dev", DEV):
        texts = sentences(count, split)
        write_lines(f"{split}.text", texts)
        write_lines(f"{split}.label", ("early" if text < "e" else "late" for text in texts))
    random = np.random.default_rng(0)
    write_lines("words.txt", [*SPECIALS.values(), *WORDS])
    for name, shape in {"table": (len(SPECIALS) + len(WORDS), 6), "inner": (6, 64), "outer": (64, 4)}.items():
        np.save(f"{name}.npy", random.normal(0, 0.5, shape).astype(np.float32))
    write_experiment(
        "frozen",
        data={
            "fields": {"text": {"vocab": {"path": "words.txt"}}, "label": {"kind": "label", "answer": True}},
            **{split: {field: f"{split}.{field}" for field in ("text", "label")} for split in ("train", "dev")},
        },
        model={
            "embedding": component(
                "Embedding", {"ids": "data.text"}, freeze=True, init={"arrays": {"table": "table.npy"}}
            ),
            "encoder": component(
                DEEP, {"x": "embedding"}, freeze=True, init={"arrays": {"inner": "inner.npy", "outer": "outer.npy"}}
            ),
            "pool": component("Pool", {"x": "encoder"}),
            "head": component("Classifier", {"x": "pool", "target": "data.label"}),
        },
        train={"batch_size": 8, "steps": 8},
        metrics={"accuracy": {"_target_": "expframe.metrics.Accuracy"}},
    )


def train(folder, *overrides):
    return expframe.train(["+experiment=frozen", f"run_dir={folder}", "logging.tensorboard=false", *overrides])


def assert_nearly_equal(first, second):
    ours, theirs = checkpoint(first), checkpoint(second)
    for name in ours.keys() - {"expframe/state"}:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, err_msg=name)
    assert first.metrics["dev"] == pytest.approx(second.metrics["dev"], rel=1e-5, abs=1e-5)


def entries():
    return sorted((cache_root() / "frozen").glob("*"))


@pytest.fixture(autouse=True)
def _project():
    write_project()


@pytest.fixture
def computed(monkeypatch):
    """The size of each block that is computed."""
    sizes, original = [], frozen_outputs.FrozenValues._compute_block

    def counting(self, places):
        sizes.append(len(places))
        return original(self, places)

    monkeypatch.setattr(frozen_outputs.FrozenValues, "_compute_block", counting)
    return sizes


@pytest.fixture(scope="module")
def unbroken(module_folder):
    """The last checkpoint of a run that filled an empty cache, and that cache."""
    with module_folder():
        write_project()
        return checkpoint(train("run")), cache_root()


@pytest.fixture
def warm(unbroken):
    shutil.copytree(unbroken[1], cache_root(), dirs_exist_ok=True)


def test_each_example_is_computed_once_and_the_run_learns_what_it_would_without(computed, capsys):
    cached = train("cached")
    assert f"Caching pool.output for each example: {(TRAIN + DEV) * 4 * 4} bytes in " in capsys.readouterr().out
    assert sum(computed) == TRAIN + DEV
    assert_nearly_equal(cached, train("plain", "train.cache_frozen=false"))
    assert not re.search("Caching|Frozen outputs", capsys.readouterr().out)
    assert sum(computed) == TRAIN + DEV


def test_a_cached_step_runs_none_of_the_frozen_ops(warm):
    run = train("run", "train.steps=1", "train.profile=true")
    trace = (run.path / "profile" / "step-1.json").read_text()
    assert "train/head/" in trace
    assert not re.search("train/(encoder|embedding)/", trace)


def test_hooks_can_stop_a_cached_run_and_fetch_with_its_steps_and_no_bit_changes(unbroken, warm):
    assert train("run", "hooks.mine={_target_: tests.training.frozen_plugins.Stopper}").step == 2
    fetching = train("other", "hooks.mine={_target_: tests.training.frozen_plugins.Fetcher}")
    assert changed(unbroken[0], checkpoint(fetching)) <= {"expframe/state"}


def test_a_cached_step_that_fails_names_its_component(warm):
    picky = "model.picky={_target_: tests.training.frozen_plugins.Picky, inputs: {x: pool}}"
    with pytest.raises(UserError, match=r"model\.picky cannot take this data: .*too large"):
        train("run", picky, "model.head.inputs.x=picky")


def test_other_jobs_of_a_sweep_compute_nothing(warm, computed):
    dense = "model.hidden={_target_: expframe.components.Dense, units: 3, inputs: {x: pool}}"
    train("run", "seed=1", "optimizer.lr=0.1", "train.batch_size=5", dense, "model.head.inputs.x=hidden")
    assert not computed


def change_a_weight(monkeypatch):
    np.save("outer.npy", np.load("outer.npy") + np.eye(64, 4, dtype=np.float32))


def change_the_code(monkeypatch):
    monkeypatch.setattr("tests.training.frozen_plugins.SCALE", 2.0)


def change_dev_words(monkeypatch):
    write_lines("dev.text", (text.replace("ant", "hen") for text in sentences(DEV, "dev")))


@pytest.mark.parametrize(
    ("change", "stale"),
    [(change_a_weight, TRAIN + DEV), (change_the_code, TRAIN + DEV), (change_dev_words, DEV)],
)
def test_what_has_changed_is_computed_again(change, stale, warm, computed, monkeypatch):
    change(monkeypatch)
    train("run")
    assert sum(computed) == stale


def test_a_run_continues_bit_for_bit_whatever_has_become_of_the_cache(unbroken, computed, capsys):
    train("run", "train.steps=1")
    for path in entries():
        content = bytearray(path.read_bytes())
        content[-100] ^= 1
        path.write_bytes(content)
    computed.clear()
    train("run", "train.steps=3")
    assert computed
    shutil.rmtree(cache_root())
    cache_root().write_text("not a folder")
    train("run")
    assert "cannot be written" in capsys.readouterr().err
    assert not changed(unbroken[0], checkpoint("run"))


def test_a_cache_that_is_deleted_all_the_time_and_no_memory_change_no_bit(unbroken, computed, monkeypatch):
    write = records.RecordStore.write
    monkeypatch.setattr(records.RecordStore, "write", lambda *given: write(*given) or shutil.rmtree(cache_root()))
    monkeypatch.setattr(frozen_outputs, "_MOST_IN_MEMORY", 0)
    assert not changed(unbroken[0], checkpoint(train("run")))
    assert sum(computed) > 2 * TRAIN


def test_a_short_run_computes_only_the_blocks_that_it_needs(computed):
    train("run", "train.steps=1", "train.batch_size=1")
    assert sum(computed) == DEV + 8


def test_a_signal_stops_the_computing_and_what_was_computed_is_kept(unbroken, computed, monkeypatch):
    write = records.RecordStore.write

    def write_and_signal(*arguments):
        write(*arguments)
        if computed:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(records.RecordStore, "write", write_and_signal)
        assert main(["+experiment=frozen", "run_dir=run", "train.eval_every=1"]) == 128 + signal.SIGTERM
    assert len(computed) == 1
    train("run", "train.eval_every=1")
    assert changed(unbroken[0], checkpoint("run")) == {"expframe/state"}
    assert sum(computed) == TRAIN + DEV


def test_the_cache_ends_at_a_thaw(capsys):
    thawing = (
        "model.encoder.freeze={until_step: 4}",
        "model.embedding.freeze={until_step: 4}",
        "model.encoder.dropout=0.5",
        "train.accumulate=2",
        "train.batch_size=4",
    )
    whole = train("whole", *thawing)
    printed = capsys.readouterr().out
    assert "for each example, until step 4: " in printed
    assert "no longer cached from step 4" in printed
    assert_nearly_equal(whole, train("plain", *thawing, "train.cache_frozen=false"))
    train("broken", *thawing, "train.steps=3")
    assert not changed(checkpoint(whole), checkpoint(train("broken", *thawing)))


def test_before_a_thaw_the_backward_pass_is_skipped_too():
    run = train("run", "model.encoder.freeze={until_step: 4}", "train.steps=1", "train.profile=true")
    assert "train/encoder/" not in (run.path / "profile" / "step-1.json").read_text()


def test_a_sequence_is_stored_without_padding_and_given_back_with_it(capsys):
    reader = "model.pool._target_=tests.training.frozen_plugins.Mean"
    cached = train("cached", reader)
    tokens = sum(len(Path(f"{split}.text").read_text().split()) for split in ("train", "dev"))
    assert f"Caching encoder.output for each example: {tokens * 4 * 4 / 1000:.1f} kB" in capsys.readouterr().out
    assert_nearly_equal(cached, train("plain", reader, "train.cache_frozen=false"))


def test_a_frozen_rnn_is_cached_for_each_output_that_is_read(computed, capsys):
    model = (
        "model.encoder={_target_: expframe.components.RNN, units: 16, freeze: true, inputs: {x: embedding}}",
        "model.both={_target_: expframe.components.Concat, inputs: {a: encoder.final, b: pool}}",
        "model.pool={_target_: tests.training.frozen_plugins.Mean, inputs: {x: encoder}}",
        "model.head.inputs.x=both",
    )
    cached = train("cached", *model)
    assert "Caching encoder.final, encoder.output " in capsys.readouterr().out
    assert sum(computed) == TRAIN + DEV
    assert_nearly_equal(cached, train("plain", *model, "train.cache_frozen=false"))


@pytest.mark.slow
def test_a_pretrained_encoder_that_reads_two_texts_is_cached_unasked_and_not_with_lora(capsys):
    command = ["+experiment=similarity_hf", f"model.encoder.path={CHECKOUT}/tests/fixtures/huggingface/bert"]
    expframe.train([*command, "tuning=frozen", "train.steps=1", "logging.samples=0", "data.test=null"])
    assert "Caching encoder.pooled, other_encoder.pooled for each example" in capsys.readouterr().out
    assert main([*command, "tuning=lora", "model.encoder.lora.only=layer1/attention/query/kernel", "mode=plan"]) == 0
    assert re.search("not cached: .* depends on encoder/.*lora_., which learns", capsys.readouterr().out)


def test_a_graft_that_costs_nothing_is_cached_only_on_request(computed):
    command = ["+experiment=graft", "train.steps=2", "logging.samples=0", "data.test=null"]
    plain = expframe.train(command)
    assert not computed
    assert_nearly_equal(expframe.train([*command, "train.cache_frozen=true"]), plain)
    assert computed


@pytest.mark.parametrize("flaw", ["batch", "padding"])
def test_an_output_that_depends_on_its_batch_is_not_cached(flaw, computed, capsys):
    train("run", f"model.encoder.flaw={flaw}", "train.steps=1")
    assert "not cached: encoder.output depends on the other examples in its batch" in capsys.readouterr().out
    assert not computed


def between(target):
    return f"model.between={{_target_: {target}, inputs: {{x: encoder}}}}", "model.pool.inputs.x=between"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["model.encoder.flaw=random"], "not cached: encoder.output may differ .* RandomStandardNormal"),
        (["model.encoder.flaw=branch"], "not cached: encoder.output may differ .* RandomStandardNormal"),
        (["model.encoder.flaw=python"], "not cached: encoder.output may differ .* PyFunc"),
        (["model.encoder.freeze={only: inner}"], "not cached: encoder.output depends on encoder/outer, which learns"),
        (["model.encoder.freeze={only: '.*'}", "model.encoder.dropout=0.1"], "model.encoder is in training mode"),
        (["model.encoder=null", "model.pool.inputs.x=embedding"], "not cached: embedding.output is about as quick"),
        (between("expframe.components.Dropout"), "Would cache encoder.output for"),
        (["model.head.inputs.x=encoder.first"], "Would cache encoder.first for"),
    ],
)
def test_a_plan_says_where_the_frozen_start_ends(overrides, expected, capsys):
    assert main(["+experiment=frozen", "mode=plan", *overrides]) == 0
    assert re.search(expected, capsys.readouterr().out)
    assert not entries()


def test_training_and_evaluation_each_get_their_own_values():
    noisy = between("tests.training.frozen_plugins.Noise")
    assert_nearly_equal(train("cached", *noisy), train("plain", *noisy, "train.cache_frozen=false"))


def test_a_model_with_nothing_frozen_hears_of_the_cache_only_if_it_asked(capsys):
    learning = ["+experiment=frozen", "mode=plan", "model.encoder.freeze=false", "model.embedding.freeze=false"]
    assert main(learning) == 0
    assert not re.search("Would cache|Frozen outputs|cache_frozen", "".join(capsys.readouterr()))
    assert main([*learning, "train.cache_frozen=true"]) == 0
    assert "warning: train.cache_frozen=true has no effect" in capsys.readouterr().err


def test_outputs_that_would_take_too_much_are_not_cached(monkeypatch, capsys):
    monkeypatch.setattr(frozen_cache, "MOST_BYTES_UNASKED", 900)
    assert main(["+experiment=frozen", "mode=plan"]) == 0
    assert "would take 928 bytes, and the limit is 900 bytes. A new run with" in capsys.readouterr().out
    assert main(["+experiment=frozen", "mode=plan", "train.cache_frozen=true"]) == 0
    assert "Would cache pool.output" in capsys.readouterr().out


def test_a_run_from_before_the_cache_goes_on_without_it(computed):
    train("run", "train.cache_frozen=false", "train.steps=1")
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    del stored["train"]["cache_frozen"]
    Path("run/config.yaml").write_text(yaml.safe_dump(stored, sort_keys=False))
    with pytest.raises(UserError, match=r'train\.cache_frozen: false -> "auto"'):
        train("run", "train.cache_frozen=auto")
    assert [train("run", f"train.steps={steps}").step for steps in (2, 3)] == [2, 3]
    assert not computed


def test_a_cluster_says_that_it_does_not_cache(capsys):
    chief, server = Member("chief", 0, "localhost:1"), Member("ps", 0, "localhost:2")
    with ExitStack() as cleanup:
        # Only the graph is built, so nothing connects.
        Trainer(resolve(["+experiment=frozen"]), cleanup, Cluster((chief, server), chief)).cache.print_plan(0)
    assert "not cached: a cluster's workers compute the whole model" in capsys.readouterr().out
