import json
from pathlib import Path

import numpy as np
import pytest
from sentencepiece import SentencePieceProcessor

from expframe import UserError
from expframe.data.batches import BatchEncoder, TokenBatchOrder
from expframe.data.corpus import Corpus
from expframe.runs.job import resolve
from expframe.sources.resources import fit_fields
from tests.support import changed, checkpoint, rows, vocabulary, write_lines

SUBWORDS = "data.fields.source.tokenizer=sentencepiece"


@pytest.mark.parametrize("tokenizer", ["sentencepiece", "character"])
def test_unseen_words_are_spelt_and_come_back_as_they_were(project, tokenizer):
    texts = ["tango, hex!", "", "é  bone"]
    write_lines("train.src", ["ant bee, dog! fox hen é", "ant bee, dog! fox hen é"] * 40)
    write_lines("dev.src", texts)
    write_lines("dev.tgt", "abc")
    settings = [f"data.fields.source.tokenizer={tokenizer}", "data.fields.source.vocab.max_size=24"]
    corpus = Corpus.read(resolve([*project.COUNTER, *settings]).config.data)
    fields = fit_fields(corpus, None)
    batch = BatchEncoder(corpus.dev, fields).batch(np.arange(3))["source"]
    assert fields["source"].decode(batch) == fields["source"].references(corpus.dev) == [texts[0], "", "é bone"]
    assert batch.lengths[0] > 2
    assert len(fields["source"].vocabulary) <= 28


def test_subwords_are_learned_once_kept_with_the_run_and_take_the_vectors_of_whole_words(project):
    whole = project.embed(SUBWORDS, "run_dir=whole")
    project.embed(SUBWORDS, "train.steps=2")
    run = project.embed(SUBWORDS)
    assert not changed(checkpoint(whole), checkpoint(run))
    model = SentencePieceProcessor(str(run.path / "vocab" / "source.model"))
    assert model.id_to_piece(list(range(len(model)))) == vocabulary(run, "source")
    np.testing.assert_array_equal(rows(whole, ["▁cat"], 0)[0], project.vectors["cat"])
    assert json.loads((run.path / "run.json").read_text())["sources"]["source_embedding"][0]["coverage"]["found"] == 8
    Path(run.path, "vocab", "source.model").write_bytes(b"")
    with pytest.raises(UserError, match="missing or damaged"):
        project.embed(SUBWORDS)


def test_too_few_subwords_for_the_alphabet_are_refused(project):
    with pytest.raises(UserError, match=r"vocab\.max_size: 5 subwords cannot be learned: the text has 15 different"):
        project.count(SUBWORDS, "data.fields.source.vocab.max_size=5")


def test_batches_by_tokens_keep_their_limit_and_take_each_example_once_an_epoch():
    lengths = list(np.random.default_rng(0).integers(1, 30, (2, 500)))
    lengths[0][7] = 200
    order, longest = TokenBatchOrder(lengths, 120, seed=1), np.maximum(*lengths)
    epochs = [
        [order.indices(step + order.steps_per_epoch * n) for step in range(order.steps_per_epoch)] for n in (0, 1)
    ]
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(500))
        sizes = sorted(len(batch) * longest[batch].max() for batch in batches)
        assert (sizes[-1], sizes[-2] <= 120, sizes[1] > 90) == (200, True, True)
    assert not np.array_equal(*map(np.concatenate, epochs))
    assert TokenBatchOrder(lengths, 120, seed=1).indices(order.steps_per_epoch + 3).tolist() == epochs[1][3].tolist()
