"""The life of each member of a cluster: its TensorFlow server, waiting for the others, and ending with them."""

import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from expframe.config.cluster import Cluster, Member
from expframe.core import Tensor, UserError, listing, say, tf, v1, warn
from expframe.core.memory import HeapTrimmer
from expframe.graph import connection_errors, session_config
from expframe.runs import Job
from expframe.training.loop import SessionLost

POLL_SECONDS = 0.25

_MOST_SERVER_LOSSES = 10
_SECONDS_FOR_LATECOMERS = 20.0
# gRPC refuses calls for this long after one has failed.
_SECONDS_TO_RECONNECT = 1.2
_SERVING, _FINISHED, _FAILED = range(3)


@cache
def _server(cluster: Cluster) -> Tensor:
    """A server cannot be stopped, so each process makes one and keeps it."""
    # By default a call to a dead process waits for ever, and nobody could take over its work.
    os.environ["GRPC_FAIL_FAST"] = "true"
    config = session_config(cluster.devices)
    if cluster.all_reduce:
        leader = cluster.workers[0]
        config.experimental.collective_group_leader = f"/job:{leader.job}/replica:0/task:{leader.index}"
    try:
        server = tf.distribute.Server(cluster.jobs, cluster.me.job, cluster.me.index, config=config)
    except tf.errors.OpError as error:
        raise UserError(f"{cluster.me} cannot listen on {cluster.me.address}. Is that port in use?") from error
    warn(
        f"{cluster.me} has opened port {cluster.me.address.rpartition(':')[2]} on every network interface, with no "
        "authentication. Anyone who can reach it can run code as you."
    )
    return server


def target(cluster: Cluster) -> str:
    """What a session of this process connects to."""
    return _server(cluster).target


def config_for(members: Sequence[Member]) -> v1.ConfigProto:
    """The config of a session that depends on these members only, and so survives the loss of any other."""
    config = session_config()
    config.device_filters.extend(member.device for member in members)
    return config


def is_listening(member: Member) -> bool:
    return probe(member) is None


def probe(member: Member) -> OSError | None:
    """Why no connection to a member can be opened now, if none can."""
    host, _, port = member.address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError as error:
        return error
    return None


def wait_for(members: Sequence[Member], timeout: float) -> None:
    def absent() -> list[str]:
        return [f"{member} at {member.address}" for member in members if not is_listening(member)]

    if missing := absent():
        say(f"Waiting for {listing(missing)}")
        if not _wait_until(lambda: not absent(), timeout):
            raise UserError(f"no answer from {listing(absent())} in cluster.timeout={timeout:g} seconds.")
        time.sleep(_SECONDS_TO_RECONNECT)


def outlast(members: Sequence[Member], timeout: float) -> None:
    _wait_until(lambda: not any(map(is_listening, members)), timeout)


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _outcome_variable(member: Member) -> Tensor:
    """A variable on the member, which stays uninitialised until the chief sets it to how training ended."""
    with v1.device(f"{member.device}/device:CPU:0"):
        return v1.Variable(_SERVING, name="expframe/verdict", use_resource=True)


def lead(job: Job, cluster: Cluster, train: Callable[[Job, Cluster], None]) -> None:
    """Runs the chief: calls `train`, again whenever the variables are lost, and then ends the other members."""
    # Listen at once. The others take a chief that does not listen to be dead, and preparing may take long.
    target(cluster)
    server_lost: tuple[type[Exception], ...] = (SessionLost, *connection_errors())
    losses_by_checkpoint, holder = Counter[int | None](), "worker" if cluster.all_reduce else "parameter server"
    while True:
        try:
            train(job, cluster)
        except server_lost as error:
            step = job.folder.manifest().step
            losses_by_checkpoint[step] += 1
            if losses_by_checkpoint[step] == _MOST_SERVER_LOSSES:
                _shut_down(cluster, failed=True)
                raise UserError(
                    f"the {holder}s were lost {_MOST_SERVER_LOSSES} times since the last checkpoint."
                ) from error
            warn(f"a {holder} was lost, so training goes back to its last checkpoint.")
            job = replace(job, raw_config=replace(job.raw_config, restart=False))
        except Exception:  # Not after a signal: then the others stay, for a chief that is started again.
            _shut_down(cluster, failed=True)
            raise
        else:
            return _shut_down(cluster, failed=False)


def watching_chief(cluster: Cluster, timeout: float) -> Callable[[], None]:
    """A check for `serve`, which fails once the chief has been absent for too long."""
    last_seen = None

    def check() -> None:
        nonlocal last_seen
        if is_listening(cluster.chief) or last_seen is None:
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > timeout:
            raise UserError(f"no answer from the chief at {cluster.chief.address} in {timeout:g} seconds.")

    return check


def serve(cluster: Cluster, check: Callable[[], None]) -> None:
    """Runs a worker or a parameter server, until the chief ends it or `check` raises."""
    with tf.Graph().as_default(), v1.Session(target(cluster), config=config_for([cluster.me])) as session:
        outcome = _outcome_variable(cluster.me)
        is_over, heap = outcome.is_initialized(), HeapTrimmer()
        say(f"Serving as {cluster.me} at {cluster.me.address}")
        while not session.run(is_over):
            try:
                check()
            except Exception:
                if not session.run(is_over):  # Or else the others have just heard of the end too, and left.
                    raise
            heap.trim_if_due()
            time.sleep(POLL_SECONDS)
        if session.run(outcome) == _FAILED:
            raise UserError("training has failed. The chief's output says why.")


def _shut_down(cluster: Cluster, failed: bool) -> None:
    """Tells the others to end. One that cannot be reached ends when it misses the chief."""
    deadline = time.monotonic() + _SECONDS_FOR_LATECOMERS
    for member in cluster.members:
        if member != cluster.me and _wait_until(partial(is_listening, member), deadline - time.monotonic()):
            with suppress(*connection_errors()), tf.Graph().as_default():
                assignment = _outcome_variable(member).assign(_FAILED if failed else _FINISHED, read_value=False)
                with v1.Session(target(cluster), config=config_for([member])) as session:
                    session.run(assignment)
