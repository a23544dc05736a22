"""Assembles the graph and the hooks for one start of a run, and takes it from its first write to its final status."""

from contextlib import ExitStack, suppress
from functools import partial

from expframe.config.cluster import Cluster
from expframe.config.decode import Decoding
from expframe.config.overrides import assignment
from expframe.core import (
    CLOSED_PIPE,
    Interrupted,
    UserError,
    explaining_full_disk,
    say,
    surviving_lost_console,
    tf,
    v1,
    warn,
)
from expframe.core.devices import preferring_threads
from expframe.data.batches import BatchEncoder, training_order
from expframe.data.fields import with_class_counts
from expframe.data.running_text import running_text
from expframe.graph import Model, Saver, TrainStep, explaining_bad_data, explaining_out_of_memory, session_config
from expframe.graph.threads import threads_for
from expframe.graph.wiring import wiring
from expframe.hooks import TrainingView
from expframe.hooks.checkpoint import CheckpointHook
from expframe.hooks.context import StopSignals, TrainingContext
from expframe.hooks.evaluation import EvaluationHook
from expframe.hooks.logging import LoggingHook, ProfilerHook
from expframe.hooks.start import Loader, SavedState, StartHook
from expframe.hooks.tracking import TrackingHook
from expframe.inference.predictor import Predictor
from expframe.inference.trained import TrainedModel
from expframe.runs import Job, RunFolder, locked, move_aside
from expframe.runs.inputs import input_checksums
from expframe.runs.precision import precision_of
from expframe.runs.tables import save_tables
from expframe.training import preflight, results, summary
from expframe.training.cluster import runtime
from expframe.training.cluster.all_reduce import AllReduceSteps
from expframe.training.cluster.workers import AsyncSteps, SyncSteps
from expframe.training.frozen_cache import FrozenCache, OpenCacheHook
from expframe.training.loop import GradientAccumulation, StepInputs, StepStrategy, TrainingLoop
from expframe.training.replicas import Replicas, ReplicatedSteps, local_devices
from expframe.training.start import Replay, plan_start


def train(job: Job, cluster: Cluster | None = None) -> None:
    """Trains the job's run to its end, from wherever it stands, as the only process that writes to its folder."""
    folder = job.folder
    folder.require_writable()
    with explaining_full_disk(f"{folder}, or the cache,"), ExitStack() as lock, ExitStack() as cleanup:
        # Locking would create a new run's folder, so that waits until everything has been checked.
        if is_locked := folder.is_run:
            lock.enter_context(locked(folder.path))
        trainer = Trainer(job, cleanup, cluster)
        trainer.check_memory()
        if not is_locked:
            _lock_new_run(folder, lock)
        with surviving_lost_console(trainer.context.signals.note_closed_pipe):
            trainer.run()


def _lock_new_run(folder: RunFolder, stack: ExitStack) -> None:
    stack.enter_context(locked(folder.path))
    if folder.has_trained:
        raise UserError(f"another process has just trained {folder}. Run the command again to continue it.")


def _check_old_run(job: Job) -> None:
    """Refuses a trained run that can be neither continued nor, with `restart`, moved aside."""
    if not job.config.restart:
        job.folder.verify()
    elif job.folder.path.name in ("", ".."):
        by_name = job.command(assignment("run_dir", str(job.folder.path.resolve())))
        raise UserError(
            f"restart=true renames the run's folder, and run_dir={job.folder} would then still mean the old run. "
            f"Give the folder's name:\n  {by_name}"
        )


class Trainer:
    """One start of a run. Making it reads the data and builds the graph; that writes nothing to the run's folder."""

    def __init__(
        self, job: Job, cleanup: ExitStack, cluster: Cluster | None = None, replay: Replay | None = None
    ) -> None:
        config = job.config
        wiring(config)  # Refuses a miswired model before any data is read.
        if job.folder.has_trained:
            _check_old_run(job)
        self._job, self._cleanup, self._cluster, self._replay = job, cleanup, cluster, replay
        self._owns_folder = False
        self._replicas: Replicas | None = None
        trained = job.folder if job.folder.has_trained and not config.restart else None
        if not (replay or cluster):
            cleanup.enter_context(preferring_threads(threads_for(config, trained)))
        self.plan = plan = plan_start(job, cleanup, replay)
        self._tables = job.read_tables()  # Now, as a restart moves their folder.
        self._order = training_order(plan.examples.train, plan.fields, config.train, config.seed)
        signals = StopSignals(job.stops)
        self.context = TrainingContext(config, job.folder, plan.manifest, self._order.steps_per_epoch, signals)
        with tf.Graph().as_default() as self._graph:
            v1.set_random_seed(config.seed)
            self.train_step = self._build(replay.precision if replay else precision_of(config, trained))
            self.model = self.train_step.model
            self._assemble_hooks()
        # Examples that cannot become batches are refused now, and not after hours of training.
        for examples in plan.examples.held_out.values():
            BatchEncoder(examples, self.model.fields)

    def check_memory(self) -> None:
        """Apart from the other checks, because a plan, or a sweep that is submitted here, may be run elsewhere."""
        preflight.check_memory(self.context, self.plan, self.model, self.train_step, self._order)

    def run(self) -> None:
        with self._tracking.sending:
            self._run()

    def _run(self) -> None:
        job, manifest, signals = self._job, self.context.manifest, self.context.signals
        if self.plan.first_run:
            summary.print_first_run(job, self.plan, self.model, self.context.last_step)
            manifest.record_inputs(input_checksums(job.config))
        if not job.folder.has_trained:
            self.prepare_folder()
        try:
            self.run_steps()
            self._record_cache_use()
            if signals.received is not None:
                again = job.command(without=["restart"])
                tell = warn if signals.received == CLOSED_PIPE else say
                tell(f"Stopped and saved at step {self.context.progress.step:,}. To continue:\n  {again}")
                raise Interrupted(signals.received)
            # Scoring finds the best checkpoint through run.json, and the last evaluation may have chosen another.
            job.folder.write_manifest(manifest)
            dev, test = self.plan.corpus.dev if running_text(self.plan.fields) else self._dev, self.plan.corpus.test
            results.score_best_checkpoint(self.context, self._logging, dev, test, self._share_cache)
        except BaseException as error:
            manifest.record_status("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            if self._owns_folder:
                with suppress(OSError):
                    job.folder.write_manifest(manifest)
            raise
        if self._record_cache_use():
            say(f"Frozen outputs were computed for {self.cache.computed:,} examples. Any others came from the cache.")
        manifest.record_status("finished")
        job.folder.write_manifest(manifest)
        results.print_results(job, manifest)
        if signals.received is not None:
            raise Interrupted(signals.received)

    def _build(self, precision: str) -> TrainStep:
        config, plan, cluster = self._job.config, self.plan, self._cluster
        servers = [server.device for server in cluster.servers] if cluster else []
        fields = with_class_counts(plan.fields, plan.examples.train)

        def new_model(device: str) -> Model:
            return Model(config, fields, plan.build_resources, servers, precision=precision, device=device)

        devices = self._replay.replicas if self._replay else config.cluster.devices
        if devices > 1 and not cluster:
            self._replicas = Replicas(new_model, plan.examples.train, local_devices(devices))
            return self._replicas.steps[0]
        return TrainStep(new_model(servers[0] if cluster and cluster.all_reduce else ""))

    def _describe_cluster(self) -> dict[str, object] | None:
        """For run.json."""
        if not (cluster := self._cluster):
            return {"sync": True, "replicas": self._replicas.size} if self._replicas else None
        if cluster.all_reduce:
            return {**cluster.jobs, "sync": True, "replicas": len(cluster.workers) * cluster.devices}
        return {**cluster.jobs, "sync": self._job.config.cluster.sync}

    def _record_cache_use(self) -> bool:
        if self.cache.was_used:
            self.context.manifest.record_frozen_computed(self.cache.computed)
        return self.cache.was_used

    def _share_cache(self, best: TrainedModel) -> None:
        """A fold is scored from the frozen outputs that the runs of the other folds train on."""
        if self._job.config.data.folds:
            self.cache.move_to(best.model, best.session)
            best.predictor.precomputed = self.cache.scoring_feed

    def _assemble_hooks(self) -> None:
        context, config, model, plan = self.context, self._job.config, self.model, self.plan
        predictor = Predictor(model, Decoding())
        self._dev = preflight.prepare_scoring(model, predictor, plan)
        self.cache = FrozenCache(model, self.train_step, plan.examples, self._dev)
        predictor.precomputed = self.cache.scoring_feed

        def score_dev_set(session: v1.Session, tune_thresholds: bool = False) -> dict[str, float]:
            self.cache.advance(session, context.progress.step)
            return predictor.evaluate(session, self._dev, tune_thresholds=tune_thresholds)

        saver = Saver([*model.variables.values(), *self.train_step.state], self.train_step.frozen)
        command = [override.text for override in self._job.overrides]
        setup = {"precision": model.precision, "cluster": self._describe_cluster()}
        if config.train.profile and (self._cluster or config.train.accumulate > 1):
            warn("train.profile sees no gradients being computed with train.accumulate, or on a cluster.")

        load = partial(self._load_weights, plan.loader(model, self.train_step, saver))
        start = StartHook(context, load, plan.first_run, command, setup)
        self._logging = LoggingHook(context, start, self._cleanup)
        evaluation = EvaluationHook(context, start, self._logging, score_dev_set)
        encoder = BatchEncoder(plan.examples.train, model.fields)
        self.inputs = StepInputs(model, self.train_step, self._order, encoder, evaluation.learning_rate, self.cache)
        self._loop = TrainingLoop(context, start, evaluation, self._strategy(), self._cleanup)
        self.checkpoint_hook = CheckpointHook(context, start, evaluation, saver, self.inputs.probe_loss)
        self._tracking = TrackingHook(self._job, plan.manifest)
        view = TrainingView(context, start, evaluation, self._logging)
        # The session calls them in this order: when it opens, around each step, and when it closes.
        self._hooks = [
            start,
            self._loop,
            *([ProfilerHook(context, start)] if config.train.profile else []),
            self._logging,
            evaluation,
            *(view.attach(plugin.create(), f"hooks.{name}") for name, plugin in config.hooks.items()),
            self.checkpoint_hook,
            self._tracking,
            *([OpenCacheHook(self.cache, context)] if config.data.folds else []),
        ]

    def _strategy(self) -> StepStrategy:
        config = self._job.config
        if self._replicas:
            return ReplicatedSteps(self.inputs, self._replicas)
        if self._cluster and self._cluster.all_reduce:
            return AllReduceSteps(self.inputs, self._job, self._cluster)
        if self._replay and self._replay.workers:  # Their micro-batches, one after another, give the same sums.
            return GradientAccumulation(self.inputs, max(self._replay.workers, config.train.accumulate))
        if not self._cluster:
            parts = config.train.accumulate
            return GradientAccumulation(self.inputs, parts) if parts > 1 else StepStrategy(self.inputs)
        if config.train.accumulate > 1 and not config.cluster.sync:
            raise UserError("train.accumulate needs cluster.sync=true.")
        strategy = SyncSteps if config.cluster.sync else AsyncSteps
        return strategy(self.inputs, self.context, self._cluster)

    def _load_weights(self, load: Loader, session: v1.Session) -> tuple[int, SavedState]:
        """A trained run is left as it is until the weights are in: loading may fail, or read from that very run."""
        loaded = load(session)
        if not self._owns_folder:
            if self._job.config.restart:
                say(f"Moved the old run to {move_aside(self._job.folder.path)}")
                _lock_new_run(self._job.folder, self._cleanup)
            self.prepare_folder()
        return loaded

    def prepare_folder(self) -> None:
        """Writes what a restore will need, before any checkpoint can exist."""
        manifest, folder = self.context.manifest, self._job.folder
        self._owns_folder = True
        variables = {}
        for name, variable in self.model.variables.items():
            rows = variable.spec.vocabulary
            variables[name] = {"shape": list(variable.spec.shape), "rows": None if rows is None else rows.name}
        manifest.record_model(self.model.fields, variables, self._job.config.higher_is_better)
        manifest.record_status("running")
        folder.remove_temporaries()
        folder.write_manifest(manifest)
        save_tables(folder, self._tables)
        folder.write_config(self._job.stored)
        if self.plan.first_run:
            self.plan.save(folder)
        folder.record_integrity(manifest)

    def run_steps(self, *further_hooks: v1.train.SessionRunHook) -> None:
        """The training loop alone, without the final scores and status."""
        master, config = "", session_config(self._replicas.size if self._replicas else 1)
        if cluster := self._cluster:
            master, config = runtime.target(cluster), runtime.config_for(cluster.servers)
            runtime.wait_for(cluster.servers, self._job.config.cluster.timeout)
        with explaining_bad_data(), explaining_out_of_memory(preflight.MEMORY_ADVICE), self._graph.as_default():
            self._loop.run([*self._hooks, *further_hooks], master, config)
