"""What every package needs: errors, console output, signals, and the lazy import of TensorFlow."""

from expframe.core.console import (
    ProgressCallback,
    discard,
    format_bytes,
    format_metrics,
    format_shape,
    progress,
    say,
    surviving_lost_console,
    tell,
    warn,
    warn_once,
)
from expframe.core.errors import (
    Interrupted,
    UserError,
    choose,
    explaining_full_disk,
    explaining_unreadable,
    listing,
    naming_key,
    shell_word,
    suggest,
    wrong_value,
)
from expframe.core.process import CLOSED_PIPE, StopRequests, cores, handling_signals, python_command
from expframe.core.tensorflow import Tensor, hiding_tensorflow_info, importing_tensorflow, tf, v1, with_assertion
