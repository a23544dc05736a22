"""The text of --help."""

from expframe.config.compose import EXPERIMENT, Composer

_HELP = """\
expframe trains models that start from something pretrained, and never loses what they learn.

usage: python -m expframe [-m] [--cfg job] key=value ...

  +experiment=NAME                      train, or continue; NAME is one of: {experiments}
  run_dir=RUN train.steps=4000          continue a run further
  fork_from=RUN optimizer.lr=1e-4       begin a new run from a run's weights
  mode=evaluate run_dir=RUN             score the best checkpoint
  mode=predict run_dir=RUN              translate standard input, or input=FILE output=FILE
  mode=export run_dir=RUN component=NAME output=FILE    write a fine-tuned table as word vectors
  mode=inspect input=FILE               describe a vector file

  -m          run each combination of listed values, as in optimizer.lr=1e-3,3e-3
  --cfg job   show every setting, and run nothing"""


def help_text() -> str:
    return _HELP.format(experiments=", ".join(Composer().options(EXPERIMENT)))
