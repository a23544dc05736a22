import gzip
import json

import pytest

import expframe
from tests.serving.support import server
from tests.support import sentences

TEXTS = ["good day", "bad", "été"]
LABELS = ["pos", "neg", "<b>meh</b>"]


@pytest.mark.parametrize(
    "instances",
    [
        TEXTS,
        [{"text": text} for text in TEXTS],
        [{"Review": text, "id": 7} for text in TEXTS],
        [["good", "day"], ["bad"], ["été"]],
        [{"b64": "Z29vZCBkYXk="}, {"text": {"b64": "YmFk"}}, "e\u0301te\u0301"],
    ],
)
def test_rows_are_answered_as_prediction_answers_them(client, reviews, instances):
    scores = [score for _, score in expframe.load(reviews.path, ["decode.scores=true"]).predict(TEXTS)]
    expected = [{"answer": label, "score": pytest.approx(score)} for label, score in zip(LABELS, scores, strict=True)]
    assert client.predict(instances=instances) == {"predictions": expected}


@pytest.mark.parametrize("inputs", [TEXTS, {"text": TEXTS}])
def test_columns_are_answered_in_columns(client, inputs):
    scores = [row["score"] for row in client.predict(instances=TEXTS)["predictions"]]
    outputs = client.predict(inputs=inputs, signature_name="serving_default")
    assert outputs == {"outputs": {"answer": LABELS, "score": scores}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_may_be_a_file_as_windows_saves_it(client, encoding):
    status, response = client.post(json.dumps({"inputs": TEXTS}, ensure_ascii=False).encode(encoding))
    assert (status, response["outputs"]["answer"]) == (200, LABELS)


@pytest.mark.parametrize("version", ["", "/versions/1"])
def test_status_and_metadata_describe_the_model(client, version):
    path = client.path + version
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert client.request("GET", path) == (200, {"model_version_status": [available]})
    assert client.request("POST", f"{path}:predict", '{"inputs": ["bad"]}')[1]["outputs"]["answer"] == ["neg"]

    from google.protobuf.json_format import ParseDict

    from expframe.core import tf, v1

    _, metadata = client.request("GET", f"{path}/metadata")
    assert metadata["model_spec"] == {"name": "my <reviews>", "signature_name": "", "version": "1"}
    described = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    signature = ParseDict(described, v1.MetaGraphDef().signature_def["any"])
    assert {
        name: (tf.as_dtype(info.dtype), tf.TensorShape(info.tensor_shape).as_list())
        for name, info in {**signature.inputs, **signature.outputs}.items()
    } == {"text": (tf.string, [None]), "answer": (tf.string, [None]), "score": (tf.float32, [None])}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "must be JSON"),
        (b"{'instances': ['good']}", "double quotes"),
        (b'{"instances": ["\xe9t\xe9"]}', "can't decode byte 0xe9"),
        (b"[" * 4000, "must be JSON"),
        (b'["good"]', 'either "instances" or "inputs"'),
        ({"text": "good"}, 'either "instances" or "inputs"'),
        ({"instances": ["good"], "inputs": ["good"]}, 'either "instances" or "inputs"'),
        ({"instances": "good"}, '"instances" must be a list with a value for each example, not "good"'),
        ({"instances": []}, '"instances" must be a list'),
        ({"inputs": {}}, '"inputs" must be a list'),
        ({"inputs": {"text": "good"}}, '"inputs.text" must be a list'),
        ({"inputs": {"text": ["a", "b"], "id": [1]}}, "text has 2, id has 1"),
        ({"instances": ["good", None]}, "example 2: field text is None"),
        ({"instances": ["good", 5]}, "example 2: field text must be text, not 5"),
        ({"instances": [{"txt": "good"}]}, "field text is missing. It has: txt"),
        ({"instances": [{"\ud800": "good"}]}, "field text is missing"),
        ({"instances": [{"text": {"a": 1}}]}, "must be text"),
        ({"instances": ["\ud800"]}, "surrogates"),
        ({"instances": [{"b64": "?"}]}, "Base64"),
        ({"instances": [{"b64": "/w=="}]}, "UTF-8"),
        ({"instances": ["good"], "signature_name": "serve"}, "there is no signature serve"),
        ({"instances": ["good"], "signature_name": 1}, "must be a string"),
    ],
)
def test_bad_input_is_a_400_that_names_the_cause(client, body, cause):
    status, response = client.post(body)
    assert status == 400
    assert cause in response["error"]


def test_a_body_is_limited_however_it_comes(client):
    body = json.dumps({"instances": ["good"]}).encode()
    assert client.post(body.ljust(5000))[0] == 200
    large, compressed = body.ljust(5001), {"Content-Encoding": "gzip"}
    for sent, headers in (large, {}), (iter([large]), {}), (gzip.compress(large), compressed):
        status, response = client.post(sent, headers)
        assert (status, "5,000 bytes" in response["error"]) == (413, True)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/models/other:predict"),
        ("GET", "/v1/models/other/metadata"),
        ("GET", "MODEL/versions/2"),
        ("GET", "MODEL:predict"),
        ("POST", "MODEL:classify"),
        ("POST", "/predict"),
    ],
)
def test_a_wrong_url_is_a_404_that_lists_the_right_ones(client, method, path):
    status, response = client.request(method, path.replace("MODEL", client.path), "{}")
    assert (status, f"POST {client.path}:predict" in response["error"]) == (404, True)


def test_a_fault_of_ours_is_logged_and_the_server_goes_on(client, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("expframe.serving.model.as_records", lambda *arguments: 1 / 0)
        status, response = client.post({"instances": ["good"]})
    assert (status, "ZeroDivisionError" in response["error"]) == (500, False)
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert client.predict(inputs=["good"])["outputs"]["answer"] == ["pos"]


def test_a_sample_does_not_depend_on_the_requests_beside_it(trained):
    options, texts = ["decode.temperature=5", "decode.n_best=2"], sentences(3, "served")
    with server(trained, *options) as client:
        together = client.model.answer("decoder", [texts, texts])
    alone = expframe.load(trained.path, options).predict(texts)
    assert [[row["n_best_answer"] for row in request] for request in together] == [alone, alone]
    assert len({answer for answers in alone for answer in answers}) > len(texts)


def test_a_request_that_would_take_hours_is_given_up(trained):
    endless = ["decode.min_length=1000000", "decode.max_length=1000000"]
    with server(trained, *endless, "max_request_seconds=0.2") as client:
        status, response = client.post({"instances": ["ant bee"]})
    assert (status, "after 0.2 seconds" in response["error"]) == (504, True)
