import io
import shutil
from pathlib import Path

import pytest
import sacrebleu

import expframe
from expframe import UserError
from expframe.cli import main
from tests.support import at, sentences, snapshot, translate, write_lines


def test_the_model_has_learned_its_task(trained):
    inputs = sentences(30, "unseen")
    right = sum(answer == translate(line) for line, answer in zip(inputs, trained.predict(inputs), strict=True))
    assert right >= 22


@pytest.mark.parametrize("beam", [1, 4])
def test_a_translation_does_not_depend_on_the_others_in_its_batch(trained, beam):
    inputs = [*sentences(12, 1), "", "zebra", "ant bee " * 20]
    run = expframe.load(trained.path, [f"decode.beam_size={beam}"])
    assert run.predict(inputs) == [run.predict([line])[0] for line in inputs]


def test_output_lines_match_input_lines_from_a_moved_run_that_is_not_written_to(trained):
    shutil.copytree(trained.path, "moved")
    before = snapshot("moved")
    Path("in").write_bytes("\nant\u2028bee\r\n  \ncat\n\n".encode())
    assert main(["mode=predict", "run_dir=moved", "input=in", "output=out"]) == 0
    assert Path("out").read_text().split("\n") == ["", *trained.predict(["ant bee"]), "", "CAT", "", ""]
    assert snapshot("moved") == before


def test_standard_output_holds_the_answers_and_nothing_else(trained, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"dog\n\nfox")))
    assert main(["mode=predict", at(trained)]) == 0
    assert capsys.readouterr().out == "DOG\n\nFOX\n"


def test_evaluation_is_sacrebleu_on_the_untouched_references(trained):
    inputs = [*sentences(20, 2), ""]
    references = [f"{translate(line)} Unknown, word." for line in inputs]
    write_lines("a", inputs)
    write_lines("b", references)
    figures, answers = trained.evaluate(["data.test.source=a", "data.test.target=b"]), trained.predict(inputs)
    assert figures["bleu"] == sacrebleu.corpus_bleu(answers, [references]).score > 0
    assert figures["chrf"] == sacrebleu.corpus_chrf(answers, [references]).score


def test_evaluating_a_run_repeats_its_stored_score(trained):
    assert trained.evaluate() == trained.metrics["test"]


def test_raw_text_comes_out_detokenised(project):
    write_lines("train.tgt", ['"Oh," (it\'s) so!'] * 80)
    run = project.train("train.steps=40", "optimizer.lr=0.05", "train.eval_every=40")
    assert run.predict(["ant"]) == ['"Oh," (it\'s) so!']


def test_a_trained_model_cannot_be_changed_when_it_is_read(trained):
    with pytest.raises(UserError, match=r"model.encoder.units: 8 -> 9"):
        expframe.load(trained.path, ["model.encoder.units=9"])


def test_the_python_calls_explain_their_misuse(trained):
    with pytest.raises(UserError, match="a list of inputs"):
        trained.predict("ant bee")
    with pytest.raises(UserError, match="list of strings"):
        expframe.train("+experiment=seq2seq_w2v")
    with pytest.raises(UserError, match=f"Runs nearby: .*{trained.path.name}"):
        expframe.load(trained.path.parent)
    assert trained.predict([]) == []
