"""BLEU's tokenizer suits the script, and every score says how it was computed."""

import json

import pytest
import sacrebleu

from expframe.cli import main
from expframe.metrics import BLEU, ChrF
from tests.support import Project, at, write_lines

CHINESE = ["一个男人在街上骑着红色的自行车。", "两只狗在草地上追一个球。"]
CHARACTERS = dict(zip(["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"], "蚁蜂猫狗鳗狐羚鸡", strict=True))


def write_chinese_targets(project):
    for split, sources in project.sources.items():
        lines = ("".join(CHARACTERS[word] for word in line.split()) + "在这里" for line in sources)
        write_lines(f"{split}.tgt", lines)


def stored_signatures(run):
    return json.loads((run.path / "run.json").read_text("utf-8"))["signatures"]


@pytest.mark.parametrize(
    ("references", "tokenizer"),
    [
        pytest.param(CHINESE, "zh", id="Chinese"),
        pytest.param(["他在2019年用 iPhone 和 Google Maps 找到了回家的路。"], "zh", id="Chinese with Latin names"),
        pytest.param(["男の人が赤い自転車に乗っています。", "犬がボールを追いかけている。"], "char", id="Japanese"),
        pytest.param(["ผู้ชายขี่จักรยานสีแดง บนถนนในเมือง"], "char", id="Thai"),
        pytest.param(["បុរសម្នាក់ជិះកង់ពណ៌ក្រហម"], "char", id="Khmer"),
        pytest.param(["一个 男人 在 街上 骑 着 红色 的 自行车 。"], "13a", id="segmented Chinese"),
        pytest.param(["한 남자가 거리에서 빨간 자전거를 타고 있다."], "13a", id="Korean"),
        pytest.param(["एक आदमी सड़क पर लाल साइकिल चला रहा है।"], "13a", id="Hindi"),
        pytest.param(["Ein Mann fährt ein rotes Fahrrad."], "13a", id="German"),
        pytest.param(["The sign above the door says 出口 in red."], "13a", id="English that quotes Chinese"),
    ],
)
def test_bleu_is_sacrebleu_with_the_tokenizer_of_the_script(references, tokenizer):
    predictions, oracle = [reference[:-3] for reference in references], sacrebleu.BLEU(tokenize=tokenizer)
    assert BLEU()(predictions, references) == oracle.corpus_score(predictions, [references]).score > 50
    assert BLEU().signature(references) == oracle.get_signature().format()


def test_the_predictions_do_not_choose_the_tokenizer():
    references, predictions = ["a man rides a red bicycle"], ["a man rides a " + "自行车" * 9]
    assert BLEU()(predictions, references) == sacrebleu.corpus_bleu(predictions, [references]).score


def test_a_named_tokenizer_is_kept():
    assert BLEU(tokenize="13a")(CHINESE, CHINESE) == 0
    assert "case:lc|eff:no|tok:char|" in BLEU(tokenize="char", lowercase=True).signature(CHINESE)


def test_chrf_has_sacrebleus_signature():
    oracle, predictions = sacrebleu.CHRF(), [reference[2:] for reference in CHINESE]
    assert ChrF()(predictions, CHINESE) == oracle.corpus_score(predictions, [CHINESE]).score
    assert ChrF().signature(CHINESE) == oracle.get_signature().format()


def test_a_missing_mecab_says_what_to_install(monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    with pytest.raises(ValueError, match=r"pip install 'sacrebleu\[ja\]'"):
        BLEU(tokenize="ja-mecab").signature(CHINESE)


def test_a_run_records_each_signature_and_evaluation_shows_it(trained, capsys):
    signatures = {"bleu": BLEU().signature(["text"]), "chrf": ChrF().signature(["text"])}
    assert stored_signatures(trained) == {"dev": signatures, "test": signatures}
    assert main(["mode=evaluate", at(trained)]) == 0
    assert capsys.readouterr().out.splitlines()[1:3] == [f"  {name}  {text}" for name, text in signatures.items()]


@pytest.mark.slow
def test_a_new_run_on_chinese_is_scored_by_character(project, capsys):
    write_chinese_targets(project)
    run = project.train("data.fields.target.tokenizer=character", "train.steps=30", "optimizer.lr=0.05", *Project.TEST)
    answers, references = run.predict(project.sources["test"]), (project.path / "test.tgt").read_text("utf-8").split()
    assert run.metrics["test"]["bleu"] == sacrebleu.corpus_bleu(answers, [references], tokenize="zh").score > 0
    assert "|tok:zh|" in stored_signatures(run)["dev"]["bleu"]
    assert "near 0" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_began_with_13a_keeps_it_and_can_be_scored_otherwise(project, capsys):
    write_chinese_targets(project)
    settings = ["data.fields.target.tokenizer=character", "run_dir=run"]
    project.train(*settings, "metrics.bleu.tokenize=13a", "train.steps=1")
    capsys.readouterr()
    run = project.train(*settings, "train.steps=2")
    assert (run.step, "|tok:13a|" in stored_signatures(run)["dev"]["bleu"]) == (2, True)
    assert "Add metrics.bleu.tokenize=zh" in capsys.readouterr().err
    run.evaluate(["metrics.bleu.tokenize=zh"])
    output = capsys.readouterr()
    assert "|tok:zh|" in output.out
    assert "near 0" not in output.err
