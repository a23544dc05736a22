import json
import re
from pathlib import Path
from statistics import fmean, stdev

import pytest

import expframe
from expframe.cli import main
from expframe.graph import frozen_prefix
from expframe.runs import resolve
from expframe.training import frozen_cache
from tests.data.support import BAG_OF_WORDS, CLASSIFY, labelled, write
from tests.huggingface.support import copy_model
from tests.support import at, changed, checkpoint

EXAMPLES, FOLDS = 44, 2
SMALL = (CLASSIFY, BAG_OF_WORDS, "data.train.path=all.tsv", f"data.folds={FOLDS}", "logging.tensorboard=false")
FROZEN = (
    "+experiment=classify_hf",
    "tuning=frozen",
    "model.encoder.path=model",
    "data.train.path=all.tsv",
    f"data.folds={FOLDS}",
    "train.batch_size=4",
    "logging.tensorboard=false",
)


def counting(output, reader):
    return (
        f"model.tally={{_target_: tests.training.frozen_plugins.Tally, inputs: {{x: {output}}}}}",
        f"model.{reader}.inputs.x=tally",
    )


@pytest.fixture(autouse=True)
def _corpus():
    write("all.tsv", labelled(EXAMPLES))


@pytest.fixture
def encoded(monkeypatch):
    """Gives how many examples have left the encoder, as the graph itself counts them, apart from the cache's probe."""
    harmless = f"{frozen_prefix._HARMLESS_STATE.pattern}|PrintV2"
    monkeypatch.setattr(frozen_prefix, "_HARMLESS_STATE", re.compile(harmless))
    probes, find_packing = [], frozen_cache.find_packing

    def tally():
        return sum(map(int, Path("tally.txt").read_text().split()))

    def probe(*arguments):
        before = tally()
        packing = find_packing(*arguments)
        probes.append(tally() - before)
        return packing

    Path("tally.txt").touch()
    monkeypatch.setattr(frozen_cache, "find_packing", probe)
    return lambda: (tally() - sum(probes), len(probes))


@pytest.mark.slow
def test_a_sweep_over_the_folds_of_a_frozen_encoder_encodes_each_example_once_and_gives_their_mean(encoded, capsys):
    copy_model(num_hidden_layers=1)
    command = [*FROZEN, *counting("encoder.pooled", "pre_classifier")]
    assert main(["-m", *command, f"data.fold=range({FOLDS})", "train.steps=2", "train.checkpoint_every=1"]) == 0
    assert encoded() == (EXAMPLES, 1)
    printed = capsys.readouterr().out
    assert f"These runs together computed frozen outputs for {EXAMPLES} examples." in printed
    runs = [expframe.load(path.parent) for path in Path("outputs").rglob("run.json")]
    losses = [run.metrics["test"]["loss"] for run in runs]
    assert f"{fmean(losses):.4g} ± {stdev(losses):.2g}" in printed.partition("deviation over folds:")[2]
    assert "winner" not in printed
    assert "fold" not in printed.splitlines()[-1]
    # Without the cache, the fold gets the scores that it got from it.
    assert main(["mode=evaluate", at(runs[0]), "output=scores.json"]) == 0
    scores = json.loads(Path("scores.json").read_text())
    assert (scores["split"], scores["loss"]) == ("test", pytest.approx(losses[0], rel=1e-5))


def test_with_dev_files_a_fold_is_still_scored_from_the_cache(encoded):
    write("dev.tsv", labelled(6, seed=1))
    frozen = ["model.embedding.freeze=true", "train.cache_frozen=true", *counting("pool", "classifier")]
    expframe.train([*SMALL, *frozen, "data.dev.path=dev.tsv", "data.fold=0", "train.epochs=1"])
    assert encoded() == (EXAMPLES + 6, 2)


def test_a_fold_resumes_and_forks_on_the_same_examples(capsys):
    whole = expframe.train([*SMALL, "data.fold=1", "train.steps=2", "run_dir=whole"])
    expframe.train([*SMALL, "data.fold=1", "train.steps=1", "run_dir=broken"])
    broken = expframe.train(["run_dir=broken", "train.steps=2"])
    assert not changed(checkpoint(whole), checkpoint(broken))
    assert whole.metrics["test"] == broken.metrics["test"]

    expframe.train(["fork_from=whole", "train.steps=3", "run_dir=fork"])
    digests = [json.loads(Path(run, "run.json").read_text())["data"] for run in ("whole", "fork")]
    assert digests[0] == digests[1]
    assert "trained on by" not in capsys.readouterr().err
    assert main(["fork_from=whole", "data.fold=0", "mode=plan"]) == 0
    assert re.search("test examples .* were trained on by the run that this one is forked", capsys.readouterr().err)

    write("all.tsv", labelled(EXAMPLES + 1))
    assert main(["mode=evaluate", "run_dir=whole"]) == 2
    assert "so a fold split off it now would hold other examples" in capsys.readouterr().err


def test_folds_take_the_place_of_the_synthetic_dev_and_test_sets():
    data = resolve([CLASSIFY, "data.folds=10", "data.fold=0"]).raw_config.data
    assert (bool(data.train), data.dev, data.test) == (True, {}, {})


def test_an_adaptive_search_may_not_look_for_the_easiest_fold(capsys):
    assert main(["-m", *SMALL, "hydra/sweeper=search", "data.fold=range(2)"]) == 2
    assert "easiest fold" in capsys.readouterr().err
