"""The schema of `cluster`, and the cluster that it or TF_CONFIG describes."""

import json
import os
import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from expframe.config.structure import Bounds, Natural, Positive
from expframe.core import UserError, listing

TF_CONFIG = "TF_CONFIG"
SUPERVISED = "EXPFRAME_SUPERVISED"
"""Set for a member that another process of expframe has started, and starts again when it needs to."""
RESTART_STATUS = 75
"""The exit status with which a member asks for that."""

_NO_SERVERS = "with `all_reduce` the workers hold the variables, so leave out the parameter servers."


@dataclass(frozen=True)
class ClusterConfig:
    """Distributed training: the addresses of existing processes, or how many to start on this machine."""

    workers: Natural | tuple[str, ...] = 0
    """The `host:port` of each worker; or how many to start on this machine."""
    servers: Natural | tuple[str, ...] = 0
    """The same for parameter servers. Without any, the chief holds the variables."""
    chief: str | None = None
    """The chief's `host:port`. Needed when workers and servers are given by address."""
    role: Literal["chief", "worker", "server"] = "chief"
    """The role of this process."""
    index: Natural = 0
    """Which of the workers or servers this process is, from 0."""
    sync: bool = False
    """Split each batch between the workers and average their gradients, in place of a batch for each."""
    all_reduce: bool = False
    """Give each worker its own copy of the model and its share of each batch. They average gradients among
    themselves, and need no servers."""
    devices: Annotated[int, Bounds(at_least=1, below=257)] = 1
    """How many GPUs share each batch by all-reduce, in this process or in each worker. Without GPUs, the CPU stands in
    for each."""
    timeout: Positive = 600.0
    """Seconds for which a process waits for another that it needs."""

    def __post_init__(self) -> None:
        listed = [isinstance(job, tuple) for job in (self.workers, self.servers) if job]
        if not all(is_list == bool(self.chief) for is_list in listed):
            raise ValueError("give addresses for `chief`, `workers` and `servers`, or only numbers for the last two.")
        if not self.chief and (self.role != "chief" or self.index):
            raise ValueError("`role` and `index` need the cluster's addresses.")
        if self.all_reduce and self.servers:
            raise ValueError(_NO_SERVERS)

    @property
    def is_local(self) -> bool:
        """Whether this command is to start a cluster."""
        return not self.chief and bool(self.workers or self.servers) and Cluster.from_config(self) is None


@dataclass(frozen=True)
class Member:
    """One process of a cluster."""

    job: str
    """`chief`, `worker` or `ps`, as TensorFlow calls them."""
    index: int
    address: str

    def __str__(self) -> str:
        return "the chief" if self.job == "chief" else f"{'server' if self.job == 'ps' else self.job} {self.index}"

    @property
    def device(self) -> str:
        return f"/job:{self.job}/task:{self.index}"


@dataclass(frozen=True)
class Cluster:
    """All the processes that train one run together. `me` is this one."""

    members: tuple[Member, ...]
    me: Member
    all_reduce: bool = False
    devices: int = 1
    """Of each worker."""

    @classmethod
    def from_config(cls, config: ClusterConfig) -> "Cluster | None":
        """None for a process that trains by itself, as one does whose cluster has no other member."""
        return (cluster := cls._from_addresses(config)) and cluster.with_settings(config)

    def with_settings(self, config: ClusterConfig) -> "Cluster":
        if config.all_reduce and self._in_job("ps"):
            raise UserError(f"cluster: {_NO_SERVERS}")
        if config.devices > 1 and not config.all_reduce:
            raise UserError("cluster.devices works by all-reduce, so with workers it needs cluster.all_reduce=true.")
        return replace(self, all_reduce=config.all_reduce, devices=config.devices)

    @classmethod
    def _from_addresses(cls, config: ClusterConfig) -> "Cluster | None":
        if config.chief:
            workers, servers = (job if isinstance(job, tuple) else () for job in (config.workers, config.servers))
            jobs = {"chief": [config.chief], "worker": list(workers), "ps": list(servers)}
            return cls._checked("cluster", jobs, "ps" if config.role == "server" else config.role, config.index)
        try:
            given = json.loads(os.environ.get(TF_CONFIG) or "{}")
            if not given.get("cluster"):
                return None
            jobs = {"chief" if job == "master" else job: list(hosts) for job, hosts in given["cluster"].items()}
            alone = _only_job(jobs)
            task = (given.get("task") or {"type": alone}) if alone else given["task"]
            job, index = task["type"], int(task.get("index", 0))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f'{TF_CONFIG} must be JSON like {{"cluster": {{"chief": ["host:port"], "worker": [...], "ps": [...]}}, '
                f'"task": {{"type": "worker", "index": 0}}}}: {error!r}.'
            ) from error
        return cls._checked(TF_CONFIG, jobs, "chief" if job == "master" else job, index)

    @classmethod
    def _checked(cls, key: str, jobs: dict[str, list[str]], job: str, index: int) -> "Cluster | None":
        # Cloud platforms set TF_CONFIG for a job on one machine too, which has no use for an open port.
        if job != "ps" and (job, index) == (_only_job(jobs), 0):
            return None
        if unknown := {*jobs, job} - {"chief", "worker", "ps"}:
            raise UserError(f"{key}: the jobs are chief, worker and ps, not {listing(unknown)}. The chief evaluates.")
        members = tuple(Member(name, *task) for name, hosts in jobs.items() for task in enumerate(hosts))
        addresses = [member.address for member in members]
        for address in addresses:
            port = re.fullmatch(r"\S+:(\d+)", str(address))
            if not port or not 0 < int(port[1]) < 1 << 16 or addresses.count(address) > 1:
                raise UserError(f"{key}: each process needs a host:port of its own, and {address!r} is not one.")
        if len(jobs.get("chief") or jobs.get("worker", [])[:1]) != 1:
            raise UserError(f"{key}: a cluster needs one chief, or else a worker to act as it.")
        if not 0 <= index < len(jobs.get(job, ())):
            raise UserError(f"{key}: this process is {job} {index}, and there are only: {listing(members)}.")
        return cls(members, Member(job, index, jobs[job][index]))

    @property
    def chief(self) -> Member:
        return (self._in_job("chief") or self._in_job("worker"))[0]

    @property
    def workers(self) -> list[Member]:
        """The members that compute gradients."""
        return self._in_job("worker") or [self.chief]

    @property
    def servers(self) -> list[Member]:
        """The members that hold the variables which the chief fills, evaluates and saves."""
        return self.workers[:1] if self.all_reduce else self._in_job("ps") or [self.chief]

    @property
    def jobs(self) -> dict[str, list[str]]:
        return {member.job: [peer.address for peer in self._in_job(member.job)] for member in self.members}

    def _in_job(self, job: str) -> list[Member]:
        return [member for member in self.members if member.job == job]


def _only_job(jobs: dict[str, list[str]]) -> str | None:
    """The job of the one process, if there is just one."""
    processes = [job for job, addresses in jobs.items() for _ in addresses]
    return processes[0] if len(processes) == 1 else None
