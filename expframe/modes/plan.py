"""mode=plan: says what training would do. It builds the graph, but fills no variable and writes nothing to the run."""

from contextlib import ExitStack

from expframe.runs import Job
from expframe.training.summary import print_plan
from expframe.training.trainer import Trainer


def run(job: Job) -> None:
    job.folder.require_writable()
    with ExitStack() as cleanup:
        trainer = Trainer(job, cleanup)
        print_plan(trainer.context, trainer.plan, trainer.model, trainer.train_step)
        manifest = trainer.plan.manifest
        trainer.cache.print_plan(manifest.step or (manifest.forked_from or {}).get("step", 0))
