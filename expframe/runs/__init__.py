"""Run folders and the files in them, and which run a command refers to. Imports no TensorFlow."""

from expframe.files.run_files import CONFIG, MANIFEST, TRACEBACK
from expframe.runs.folder import RunFolder
from expframe.runs.job import Job, command, resolve, stored_config
from expframe.runs.locking import ASIDE_SUFFIX, locked, move_aside
from expframe.runs.manifest import Manifest, numerical_environment
from expframe.runs.output_guard import check_output
