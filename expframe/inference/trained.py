"""A run's model, loaded from a checkpoint. It only ever reads the run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from expframe.config.schema import Average, Config
from expframe.core.tensorflow import tf, v1
from expframe.data.columns import Examples
from expframe.data.reading import collect
from expframe.graph.builder import Model
from expframe.graph.checkpoints import Saver
from expframe.graph.freezing import NEVER, thaw_step
from expframe.graph.session import session_config
from expframe.inference.averaging import Averager
from expframe.inference.predictor import Predictor, Ranked
from expframe.runs.choice import read_chosen
from expframe.runs.fields import load_fields
from expframe.runs.folder import RunFolder
from expframe.sources.resources import StoredResources


def stored_model(config: Config, folder: RunFolder) -> Model:
    """In the default graph, and as yet without values."""
    return Model(config, load_fields(folder, config.data), StoredResources(folder))


def restored(model: Model, folder: RunFolder) -> tuple[v1.Session, list[int]]:
    """A session of the default graph with the weights that `checkpoint` chooses, and the steps that they are from."""
    config, variables = model.config, model.variables.values()
    saver = Saver(variables)
    learned = [it for it in variables if thaw_step(config.model[it.spec.component].freeze, it.spec.local_name) != NEVER]
    averager = Averager(learned if isinstance(config.checkpoint, Average) else ())

    def restore(steps: list[int]) -> v1.Session:
        # A new session for each attempt, because a restore over values that are there already holds both.
        session = v1.Session(config=session_config())
        *older, newest = map(folder.checkpoints.prefix, steps)
        try:
            saver.restore(session, newest)
            averager.take_in(session, older)
        except BaseException:
            session.close()
            raise
        return session

    steps, session = read_chosen(folder, config.checkpoint, restore)
    return session, steps


class TrainedModel:
    def __init__(self, config: Config, folder: RunFolder) -> None:
        predicting = config.mode == "predict"
        # Metrics and samples are of the single best answer, whatever lists prediction is to give.
        self._decode = config.decode if predicting else replace(config.decode, n_best=1, scores=False)
        with tf.Graph().as_default():
            self.model = stored_model(config, folder)
            self.predictor = Predictor(self.model, self._decode)
            if predicting:
                self.predictor.heads.require_offered(self.predictor.heads.choose())
            self.session, self.steps = restored(self.model, folder)

    def __enter__(self) -> "TrainedModel":
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def evaluate(self, examples: Examples) -> dict[str, float]:
        return self.predictor.evaluate(self.session, examples)

    def rank(self, inputs: Sequence[Any], origin: str) -> list[Ranked]:
        """An input is a mapping of fields to values, or the bare value where there is one input field."""
        data = self.model.config.data
        bare = len(data.inputs) == 1
        records = ({data.inputs[0]: it} if bare and not isinstance(it, Mapping) else it for it in inputs)
        return self.predictor.rank(self.session, collect(records, data, data.inputs, origin))

    def predict(self, inputs: Sequence[Any], origin: str) -> list[Any]:
        """In the form that `Run.predict` promises."""
        lists = [[it if self._decode.scores else it[0] for it in ranked] for ranked in self.rank(inputs, origin)]
        return lists if self._decode.n_best > 1 else [answers[0] for answers in lists]
