"""Run folders and the files in them, and which run a command refers to. Imports no TensorFlow."""

from expframe.runs.folder import CONFIG, MANIFEST, TRACEBACK, RunFolder
from expframe.runs.job import Job, command, resolve, stored_config
from expframe.runs.locking import ASIDE_SUFFIX, locked, move_aside
from expframe.runs.manifest import Manifest, numerical_environment
