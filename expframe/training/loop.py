"""The training loop, with its inputs and the strategies that compute a step in one process."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from expframe.contract import Loss
from expframe.core import handling_signals, hiding_tensorflow_info, tf, v1
from expframe.core.memory import HeapTrimmer
from expframe.data.batches import BatchEncoder, Order, as_trained
from expframe.graph import Model, TrainStep
from expframe.hooks.context import TrainingContext
from expframe.hooks.evaluation import EvaluationHook
from expframe.hooks.start import StartHook
from expframe.training.frozen_cache import Feed, FrozenCache
from expframe.training.prepared_step import PreparedStep


@dataclass(eq=False)
class TrainingLoop(v1.train.SessionRunHook):
    """Runs training steps until the run is complete, a hook requests a stop, or a signal arrives.

    A session calls its hooks before `session.run` returns, and they need the new step and its loss. So the loop is
    also a hook, which comes right after the start hook.
    """

    context: TrainingContext
    start: StartHook
    evaluation: EvaluationHook
    strategy: "StepStrategy"
    cleanup: ExitStack

    def run(self, hooks: Sequence[v1.train.SessionRunHook], master: str, config: v1.ConfigProto) -> None:
        progress, strategy, inputs = self.context.progress, self.strategy, self.strategy.inputs
        scaffold, heap = _EmptyScaffold(), HeapTrimmer()
        self.cleanup.enter_context(hiding_tensorflow_info())
        with v1.train.MonitoredTrainingSession(master, scaffold=scaffold, hooks=hooks, config=config) as session:
            prepared = PreparedStep(self._session, strategy.train_op, strategy.results, self, hooks, inputs.is_light)
            try:
                while not self._is_complete() and not session.should_stop():
                    batch = inputs.order.indices(progress.step)
                    if (cached := self._cached_feed(batch)) is None:
                        break
                    is_prepared = bool(cached) and prepared.is_usable
                    feed = inputs.feed(progress.step, batch, cached, inputs.cache.fields_read if is_prepared else None)
                    feed |= strategy.precompute(progress.step, batch)
                    progress.learning_rate = feed[inputs.train_step.rate]
                    if not is_prepared:
                        session.run(strategy.train_op, feed)
                    elif prepared.run(feed):
                        break
                    heap.trim_if_due()
                    if self.context.signals.poll() and not strategy.in_flight:
                        break
                # If a hook stopped the loop with steps in flight, the last checkpoint must still count them.
                for results in strategy.finish():
                    self._count_step(*results)
            except (tf.errors.OutOfRangeError, StopIteration) as error:
                # The session would swallow these as the end of its input, and the run would seem finished.
                raise RuntimeError(f"a component or a hook raised {error!r}") from error

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self.context.progress.step, self._session = self.start.step, session
        # Until now there was nothing to save, so a signal had its usual effect.
        self.cleanup.enter_context(handling_signals(self.context.signals.requests.signals, self.context.signals.handle))
        self.strategy.start(session, self.cleanup)

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self.strategy.results)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._count_step(*run_values.results)

    def _cached_feed(self, batch: np.ndarray) -> Feed | None:
        """The frozen outputs for the next step. Computing them can take long, so a signal gives None, and no step."""
        context, cache, step = self.context, self.strategy.inputs.cache, self.context.progress.step
        cache.advance(self._session, step)
        is_evaluated = (step + 1) % context.eval_every == 0 or step + 1 == context.last_step
        if is_evaluated and not cache.compute_dev(context.signals.poll):
            return None
        return cache.training_feed(as_trained(batch, context.config.train), context.signals.poll)

    def _count_step(self, loss: float, count: float, gradient_norm: float) -> None:
        progress = self.context.progress
        progress.step, progress.loss, progress.count = progress.step + 1, float(loss), float(count)
        # Before any hook evaluates or saves the weights.
        self.context.require_finite("the loss", progress.loss)
        self.context.require_finite("the gradient", float(gradient_norm))

    def _is_complete(self) -> bool:
        return self.context.progress.step >= self.context.last_step or self.evaluation.steering.stopped_early


@dataclass(frozen=True)
class StepInputs:
    """Makes the feed of any step. `step` counts the steps before it, and `batch` has the indices of its examples."""

    model: Model
    train_step: TrainStep
    order: Order
    encoder: BatchEncoder
    learning_rate: Callable[[int], float]
    cache: FrozenCache

    @property
    def is_light(self) -> bool:
        """Whether all that learns works on one vector an example."""
        variables = (variable for variable in self.model.variables.values() if variable not in self.train_step.frozen)
        return not any(map(self.model.sequence_field, {variable.spec.component for variable in variables}))

    def feed(self, step: int, batch: np.ndarray, cached: Feed | None = None, fields: set[str] | None = None) -> Feed:
        """`cached` is the cache's feed for this batch, if the caller has it. By default all `fields` are fed."""
        batch = as_trained(batch, self.model.config.train)
        feed = self.model.feed(self.encoder.batch(batch, fields)) | (cached or self.cache.training_feed(batch) or {})
        return feed | {self.model.step: step, self.train_step.rate: self.learning_rate(step)}

    def micro_batch_feeds(self, step: int, batch: np.ndarray, parts: int) -> Iterator[Feed]:
        for part in range(min(parts, len(batch))):
            yield self.feed(step, batch[part::parts]) | {self.model.micro_batch: part}

    def probe_loss(self, session: v1.Session, step: int) -> float:
        """The loss of a step's first micro-batch, as evaluation computes it: without dropout or any update."""
        batch = self.order.indices(step)[:: self.model.config.train.accumulate]
        # These are evaluation's own fetches, so the session need not prepare another subgraph.
        fetches = [(loss.total, loss.count) for loss in self.model.evaluation.of_kind(Loss).values()]
        feed = self.model.feed(self.encoder.batch(batch)) | self.cache.feed_at_hand(batch)
        return sum(float(total) for total, _ in session.run(fetches, feed))


class StepStrategy:
    """How a step is computed. In this plain one, the loop's `session.run` computes the gradients and applies them.

    A subclass does part of that work beforehand, and feeds the outcome into that run in place of the tensors that
    would compute it. The hooks therefore see one run for each step, whatever the strategy.
    """

    def __init__(self, inputs: StepInputs) -> None:
        self.inputs = inputs
        self.train_op = inputs.train_step.op
        self.results = [inputs.train_step.loss, inputs.train_step.count, inputs.train_step.norm]
        self.in_flight = deque[Any]()  # Steps that have begun, and that the loop has not yet counted.

    def start(self, session: v1.Session, cleanup: ExitStack) -> None:
        """Called once the variables are filled, with a session whose runs call no hooks."""
        self._session = session

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        """Does the work that precedes the loop's run, and returns what to add to its feed."""
        return {}

    def finish(self) -> list[Sequence[float]]:
        """Waits for the steps in flight, and returns the `results` of each."""
        return []


class GradientAccumulation(StepStrategy):
    """Computes the gradients of some micro-batches in turn. The loop applies their mean."""

    def __init__(self, inputs: StepInputs, parts: int) -> None:
        super().__init__(inputs)
        self._parts = parts

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        micro_batches = self.inputs.train_step.micro_batches
        feeds = self.inputs.micro_batch_feeds(step, batch, self._parts)
        return micro_batches.combine(self._session.run(micro_batches.fetches, feed) for feed in feeds)


class SessionLost(Exception):
    """A parameter server died. Training must begin again, from what is on disk."""


class _EmptyScaffold(v1.train.Scaffold):
    """Initialises nothing and waits for nothing, because the start hook fills the variables."""

    def __init__(self) -> None:
        nothing, saver = tf.constant([], tf.string), v1.train.Saver([], allow_empty=True)
        super().__init__(init_op=tf.no_op(), ready_op=nothing, ready_for_local_init_op=nothing, saver=saver)
        self._is_used = False

    def finalize(self) -> v1.train.Scaffold:
        # After a lost connection, MonitoredTrainingSession would retry for ever to make a new session, and on a first
        # run the start hook would then initialise that one too.
        if self._is_used:
            raise SessionLost
        self._is_used = True
        return super().finalize()
