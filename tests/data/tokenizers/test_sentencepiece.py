import json
from pathlib import Path

import numpy as np
import pytest
from sentencepiece import SentencePieceProcessor

from expframe import UserError
from expframe.data.batches import BatchEncoder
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
    with pytest.raises(UserError, match=r"source\.model is damaged"):
        project.embed(SUBWORDS)


def test_too_few_subwords_for_the_alphabet_are_refused(project):
    with pytest.raises(UserError, match=r"vocab\.max_size: 5 subwords cannot be learned: the text has 15 different"):
        project.count(SUBWORDS, "data.fields.source.vocab.max_size=5")
