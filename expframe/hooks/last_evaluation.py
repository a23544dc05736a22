from expframe.core.tensorflow import v1
from expframe.hooks.base import Hook
from expframe.hooks.evaluation import Evaluation


class LastEvaluation(Hook):
    """Gives the last step its chance to be the best, when it falls between evaluations.

    It follows the last checkpoint and changes only run.json, so a run that is continued forgets it, and goes on as if
    it had never stopped.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation

    def end(self, session: v1.Session) -> None:
        training = self._training
        on_cadence = self.step % training.eval_every == 0 and training.steering.best_step is not None
        if training.signal is None and not on_cadence:
            figures = self._evaluation.evaluate(session)
            if training.beats_the_best(figures):
                training.manifest.best_step, training.manifest.metrics["dev"] = self.step, figures
