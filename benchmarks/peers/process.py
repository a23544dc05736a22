"""Runs a toolkit's command in its own environment, and records its time, memory and output."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ProcessLog:
    """What was recorded of one command."""

    seconds: float
    peak_mb: float
    lines: list[tuple[float, str]]
    """Each line of output, after the seconds from the start at which it arrived."""

    def numbers(self, pattern: str) -> list[tuple[float, float]]:
        """For each matching line, its time and the number in the pattern's first group."""
        return [(at, float(match[1])) for at, line in self.lines if (match := re.search(pattern, line))]


def watch(command: Sequence[object], folder: Path, stdin: Path | None = None, until: str | None = None) -> ProcessLog:
    """Runs a command to its end, or kills it once it prints a line that matches `until`."""
    began, settings = time.perf_counter(), {"PYTHONUNBUFFERED": "1", "EXPFRAME_CACHE": str(folder / "cache")}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with (stdin or Path(os.devnull)).open("rb") as source:
        pipes = {"stdin": source, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        child = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment | settings, text=True, **pipes)
        lines = []
        for line in child.stdout:
            lines.append((time.perf_counter() - began, line))
            if until and re.search(until, line):
                child.kill()
                child.wait()
                return ProcessLog(lines[-1][0], 0.0, lines)
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode or until:
        raise SystemExit(f"{command} failed:\n{''.join(line for _, line in lines[-40:])}")
    return ProcessLog(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6, lines)


def venv_python(folder: Path, *installs: Sequence[str]) -> Path:
    """The Python of a virtual environment. The first call creates it, and runs `pip install` with each list."""
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        for arguments in installs:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)
        done.touch()
    return python
