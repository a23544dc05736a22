import pytest

import expframe
from tests.support import changed, checkpoint


@pytest.mark.slow
def test_a_shared_table_with_dropout_and_accumulated_batches_resumes_exactly(project):
    settings = [
        *("+experiment=multi30k_transformer", "data.root=.", "data.test=null", "metrics=null", "train.monitor=loss"),
        *(f"data.{split}={{source: {split}.src, target: {split}.tgt}}" for split in ("train", "dev")),
        *(f"model.{part}.{size}" for part in ("encoder", "decoder") for size in ("units=8", "layers=1")),
        *("model.source_embedding.dim=8", "train.batch_tokens=40", "train.accumulate=2", "logging.samples=0"),
    ]
    whole = expframe.train([*settings, "train.steps=6", "run_dir=whole"])
    expframe.train([*settings, "train.steps=3"])
    assert not changed(checkpoint(whole), checkpoint(expframe.train([*settings, "train.steps=6"])))
