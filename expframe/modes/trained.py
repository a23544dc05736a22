"""A run's model, loaded from a checkpoint. It only ever reads the run."""

from collections.abc import Mapping, Sequence
from typing import Any

from expframe.config.schema import Config
from expframe.core.tensorflow import tf, v1
from expframe.data.examples import Examples, collect
from expframe.graph.builder import Model
from expframe.graph.inference import Inference
from expframe.graph.saver import Saver
from expframe.graph.session import session_config
from expframe.pretrained.origins import StoredOrigins
from expframe.runs.folder import RunFolder


class TrainedModel:
    def __init__(self, config: Config, folder: RunFolder) -> None:
        with tf.Graph().as_default() as graph:
            self.model = Model(config, folder.fields(config.data), StoredOrigins(folder))
            self.inference = Inference(self.model, config.decode)
            saver = Saver(self.model.variables.values())
        self.session = v1.Session(graph=graph, config=session_config())
        self.step = folder.best_step()
        saver.restore(self.session, folder.checkpoints.prefix(self.step))

    def __enter__(self) -> "TrainedModel":
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def evaluate(self, examples: Examples) -> dict[str, float]:
        return self.inference.evaluate(self.session, examples)

    def predict(self, inputs: Sequence[Any], origin: str) -> list[Any]:
        """An input is a mapping of fields to values, or the bare value where there is one input field."""
        data = self.model.config.data
        bare = len(data.inputs) == 1
        records = ({data.inputs[0]: it} if bare and not isinstance(it, Mapping) else it for it in inputs)
        return self.inference.predict(self.session, collect(records, data, data.inputs, origin))
