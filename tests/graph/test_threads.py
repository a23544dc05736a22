import json

import pytest

from expframe.core import devices
from expframe.graph import session_config, threads
from expframe.runs import resolve


@pytest.fixture
def machine(monkeypatch):
    def with_cores(count):
        for module in (devices, threads):
            monkeypatch.setattr(module, "cores", lambda: count)

    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    monkeypatch.setattr(devices, "sessions_have_own_threads", lambda: True)
    return with_cores


@pytest.mark.parametrize(
    ("experiment", "cores", "expected"), [("seq2seq_w2v", 2, 1), ("seq2seq_w2v", 8, 8), ("seq2seq_transformer", 2, 2)]
)
def test_only_a_recurrent_model_on_few_cores_gets_one_thread_for_each_op(machine, experiment, cores, expected):
    machine(cores)
    assert threads.threads_for(resolve([f"+experiment={experiment}"]).raw_config) == expected


def test_the_choice_reaches_the_session_unless_the_user_or_an_earlier_import_has_made_one(machine, monkeypatch):
    machine(4)
    with devices.preferring_threads(1):
        assert session_config().intra_op_parallelism_threads == 1
        monkeypatch.setattr(devices, "sessions_have_own_threads", lambda: False)
        assert devices.threads() == 4
        monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
        assert devices.threads() == 3


def test_a_run_records_its_threads_and_one_that_has_used_all_cores_keeps_to_them(project, machine):
    machine(2)
    settings = ["model.encoder={_target_: expframe.components.RNN, inputs: {x: source_embedding}, freeze: true}"]
    path = project.embed(*settings, "run_dir=run", "train.steps=1").path / "run.json"
    manifest = json.loads(path.read_text())
    assert manifest["starts"][0]["threads"] == 1
    manifest["starts"][0]["threads"] = 2
    path.write_text(json.dumps(manifest))
    project.embed(*settings, "run_dir=run", "train.steps=2")
    assert json.loads(path.read_text())["starts"][1]["threads"] == 2
