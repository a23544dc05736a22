"""A process's TensorFlow server, and how the members of a cluster wait for and dismiss each other."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from expframe.config.cluster import Cluster, Member
from expframe.core.console import say
from expframe.core.errors import UserError, listing
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.session import connection_errors, session_config

POLL_SECONDS = 0.25

_SECONDS_FOR_LATECOMERS = 20.0
# gRPC refuses calls for this long after one has failed.
_SECONDS_TO_RECONNECT = 1.2
_SERVING, _FINISHED, _FAILED = range(3)


@cache
def _server(cluster: Cluster) -> Tensor:
    """It cannot be stopped, so a process keeps its one."""
    # By default a call to a dead process waits for ever, and nobody could take over its work.
    os.environ["GRPC_FAIL_FAST"] = "true"
    try:
        return tf.distribute.Server(cluster.jobs, cluster.me.job, cluster.me.index, config=session_config())
    except tf.errors.OpError as error:
        raise UserError(f"{cluster.me} cannot listen on {cluster.me.address}. Is that port in use?") from error


def target(cluster: Cluster) -> str:
    """What a session of this process connects to."""
    return _server(cluster).target


def config_with(members: Sequence[Member]) -> v1.ConfigProto:
    """For a session that needs these members, and goes on whatever becomes of the others."""
    config = session_config()
    config.device_filters.extend(member.device for member in members)
    return config


def is_listening(member: Member) -> bool:
    host, _, port = member.address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError:
        return False
    return True


def wait_for(members: Sequence[Member], timeout: float) -> None:
    def absent() -> list[str]:
        return [f"{member} at {member.address}" for member in members if not is_listening(member)]

    if missing := absent():
        say(f"Waiting for {listing(missing)}")
        if not _comes_true(lambda: not absent(), timeout):
            raise UserError(f"no answer from {listing(absent())} in cluster.timeout={timeout:g} seconds.")
        time.sleep(_SECONDS_TO_RECONNECT)


def _comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _verdict(member: Member) -> Tensor:
    """A variable that exists once the chief has said how training ended."""
    with v1.device(f"{member.device}/device:CPU:0"):
        return v1.Variable(_SERVING, name="expframe/verdict", use_resource=True)


def serve(cluster: Cluster, timeout: float) -> None:
    """The whole life of a worker or a parameter server."""
    with tf.Graph().as_default(), v1.Session(target(cluster), config=config_with([cluster.me])) as session:
        verdict = _verdict(cluster.me)
        is_over = verdict.is_initialized()
        say(f"Serving as {cluster.me} at {cluster.me.address}")
        last_seen = time.monotonic()
        while not session.run(is_over):
            if is_listening(cluster.chief):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > timeout:
                raise UserError(f"no answer from the chief at {cluster.chief.address} in {timeout:g} seconds.")
            time.sleep(POLL_SECONDS)
        if session.run(verdict) == _FAILED:
            raise UserError("training has failed. The chief's output says why.")


def dismiss(cluster: Cluster, failed: bool) -> None:
    """Tells the others to end. One that cannot be reached ends when it misses the chief."""
    deadline = time.monotonic() + _SECONDS_FOR_LATECOMERS
    for member in cluster.members:
        if member != cluster.me and _comes_true(partial(is_listening, member), deadline - time.monotonic()):
            with suppress(*connection_errors()), tf.Graph().as_default():
                tell = _verdict(member).assign(_FAILED if failed else _FINISHED, read_value=False)
                with v1.Session(target(cluster), config=config_with([member])) as session:
                    session.run(tell)
