"""The prediction path of a model, and the choice among its heads."""

from expframe.components.wires import Prediction
from expframe.config.schema import DecodeConfig
from expframe.core.errors import UserError, listing
from expframe.graph.builder import Model


class Heads:
    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._default, self._decode = model.config.head, decode
        self.predictions: dict[str, Prediction] = model.build("predict", decode).of_kind(Prediction)

    def choose(self, chosen: str | None = None, key: str = "head") -> str:
        """The head that `key` names, or else the model's own choice."""
        heads = sorted(self.predictions)
        head = chosen or self._default or (heads[0] if len(heads) == 1 else None)
        if not heads:
            raise UserError(
                "metrics, prediction and export need a head that predicts from the inputs alone, and there is none."
            )
        if head is None:
            raise UserError(f"head is needed, as several components predict: {listing(heads)}. Add head={heads[0]}.")
        if head not in heads:
            raise UserError(f"{key}: {head} does not predict. These do: {listing(heads)}.")
        return head

    def require_offered(self, head: str) -> None:
        """Refuses to ask a head for scores or lists that it does not have."""
        prediction = self.predictions[head]
        if self._decode.scores and prediction.scores is None:
            raise UserError(f"decode.scores: model.{head} gives its answers no score. Set decode.scores=false.")
        if self._decode.n_best > 1 and prediction.ranked is None:
            raise UserError(
                f"decode.n_best: model.{head} gives one answer, where a decoder or a classifier of labels ranks "
                "several. Set decode.n_best=1."
            )
