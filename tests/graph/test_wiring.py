from pathlib import Path

import pytest

from expframe import UserError

EVERYTHING_FROZEN = [
    f"model.{name}.freeze=true" for name in ("source_embedding", "target_embedding", "encoder", "decoder")
]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.encoder.inputs.x=source_embeding"], "Did you mean source_embedding?"),
        (["model.source_embedding.inputs.ids=data.sorce"], "Did you mean data.source?"),
        (["model.decoder.inputs.memry=encoder"], "Did you mean model.decoder.inputs.memory?"),
        (["model.encoder.inputs={}"], "model.encoder.inputs.x is needed"),
        (["model.encoder=null"], "model.encoder.units: there is no model.encoder"),
        (["model.encoder.inputs.x=decoder"], "cycle"),
        (["model.decoder.inputs.memory=encoder.outpt"], "Did you mean encoder.output?"),
        (["model.decoder.inputs.embedding=source_embedding"], "Did you mean source_embedding.table?"),
        (["model.decoder.inputs.embedding=source_embedding.table"], "a table of the tokens of `target`"),
        (["model.decoder.inputs.memory=encoder.final"], "needs a sequence"),
        (["model.encoder.inputs.x=data.source"], "Put an Embedding in between"),
        (["model.target_embedding.vocabulary=taget"], "Did you mean target?"),
        (["model.decoder.inputs.memory=source_embedding"], "no gradient reaches encoder/"),
        (["model.encoder.freeze.only=kernel"], "layer0/forward/kernel"),
        (["model.source_embedding.init.vectors=vector.txt"], "Did you mean vectors.txt?"),
        (["data.test.source=test.src", "data.test.target=gone"], "data.test.target"),
        (["data.test.source=test.src"], "data.test.target is needed too"),
        (["data.dev.sorce=dev.src"], "Did you mean data.dev.source?"),
        (EVERYTHING_FROZEN, "nothing to train"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_anything_is_written(project, overrides, message):
    with pytest.raises(UserError) as raised:
        project.train(*overrides)
    assert message in str(raised.value)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [("model.decoder.init.vectors=vectors.txt", "one table"), ("model.source_embedding.dim=5", "vectors of 6 values")],
)
def test_vectors_that_fit_no_table_are_refused_before_anything_is_written(project, override, message):
    with pytest.raises(UserError, match=message):
        project.embed(override)
    assert not Path("outputs").exists()


def test_a_model_without_a_head_is_refused(project):
    with pytest.raises(UserError, match="no component of the model gives a loss"):
        project.count("model={e: {_target_: expframe.components.Embedding, vocabulary: source}}")
