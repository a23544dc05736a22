"""Loads a run, and serves it until a signal ends the process."""

import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import TYPE_CHECKING

from aiohttp import web

from expframe.config.schema import Config
from expframe.core import UserError, say, shell_word, warn
from expframe.core.tensorflow import ONEDNN
from expframe.runs import RunFolder
from expframe.runs.precision import settled_precision
from expframe.serving.page import model_path

if TYPE_CHECKING:
    from expframe.serving.model import Signature


def serve(config: Config, folder: RunFolder) -> None:
    """On SIGTERM or Ctrl-C it takes no new request, answers those that it has, and returns."""
    # A port that is taken is refused before TensorFlow's long import. Until the model is ready, nothing listens.
    _listen(config).close()
    if "tensorflow" not in sys.modules and not _writes_text(config) and settled_precision(config, folder) == "float32":
        # oneDNN keeps memory for each shape of batch that it meets, and makes one pass over a small batch no faster.
        # bfloat16 is slow without it.
        os.environ.setdefault(ONEDNN, "0")
    from expframe.inference.saved_model import DEFAULT_SIGNATURE
    from expframe.inference.trained import TrainedModel, describe_steps
    from expframe.serving.model import ServedModel
    from expframe.serving.routes import application

    with TrainedModel(config, folder) as trained, ThreadPoolExecutor(1) as model_thread:
        model = ServedModel(trained, folder)
        model.warm_up()
        with _listen(config) as listener:
            host, port = listener.getsockname()[:2]
            if not ip_address(host).is_loopback:
                warn(f"anyone who can reach port {port} of this machine can use the model: there is no authentication.")
            url = f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
            usage = _usage(f"{url}/{model_path(config.name)}", model.signatures[DEFAULT_SIGNATURE])
            web.run_app(
                application(model, config, model_thread),
                sock=listener,
                print=lambda _: say(f"Serving {describe_steps(trained.steps)} of {folder} at {url}\n{usage}"),
                access_log=None,
                handler_cancellation=True,
                handle_signals=threading.current_thread() is threading.main_thread(),
                shutdown_timeout=config.max_request_seconds,
            )
    say("The server has stopped.")


def _writes_text(config: Config) -> bool:
    return any(field.answer and field.kind == "text" for field in config.data.fields.values())


def _listen(config: Config) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family)
    except (OSError, TypeError) as error:  # The latter is for a name that no host can have.
        reason = getattr(error, "strerror", None) or str(error)
        raise UserError(
            f"the server cannot listen on port {config.port} of {config.host}: {reason.partition(' (')[0].lower()}. "
            "Set another `port`, or a `host` that is an address of this machine."
        ) from error


def _usage(model_url: str, signature: "Signature") -> str:
    """How to call the model. An array's numbers are too many to print."""
    instance = {
        name: "some text" if dtype == "string" else 1 if len(shape) == 1 else ["..."]
        for name, (dtype, shape) in signature.inputs.items()
    }
    command = f"curl {model_url}:predict -d {shell_word(json.dumps({'instances': [instance]}))}"
    return f"Open that address to try the model, or call it as below. Ctrl-C stops the server.\n  {command}"
