"""A server's throughput, latency and memory under load: `python -m benchmarks.serving RUN TEXTS [OVERRIDE ...]`.

TEXTS has a text on each line. Each client keeps one connection, and sends one text as soon as its last is answered.
Rounds with one client and with sixteen alternate, so that the machine's noise hits both alike. It needs Linux.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import chain, cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

_CLIENTS = 16
_ROUNDS = 10
_REQUESTS_TOGETHER = 1_000
_REQUESTS_ALONE = 200


def ask(url: str, examples: Sequence[tuple[str, str]], clients: int) -> tuple[float, float, int]:
    """Requests a second, their median milliseconds, and how many answers differ. Any error ends the benchmark."""
    address, waiting = urlsplit(url), iter(examples)

    def client(_: int) -> list[tuple[float, bool]]:
        results = []
        with closing(HTTPConnection(address.netloc)) as connection:
            for text, expected in waiting:
                began = time.perf_counter()
                connection.request("POST", address.path, json.dumps({"instances": [text]}).encode())
                answer = json.load(connection.getresponse())["predictions"][0]["answer"]
                results.append((time.perf_counter() - began, answer != expected))
        return results

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        seconds, differ = zip(*chain(*pool.map(client, range(clients))), strict=True)
    return len(examples) / (time.perf_counter() - began), 1000 * statistics.median(seconds), sum(differ)


def resident_mb(process: int) -> float:
    return 1024 * int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1e6


def main(run: str, texts: str, *overrides: str) -> None:
    command = [sys.executable, "-m", "expframe", f"run_dir={run}", *overrides]
    predicted = subprocess.check_output([*command, "mode=predict", f"input={texts}"], text=True)
    examples = cycle(zip(Path(texts).read_text("utf-8").splitlines(), predicted.splitlines(), strict=True))
    with subprocess.Popen([*command, "mode=serve", "port=0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stdout if line.startswith("  curl "))
            alone, together, memory = [], [], []
            for _ in range(_ROUNDS):
                chosen = list(islice(examples, _REQUESTS_TOGETHER))
                alone.append(ask(url, chosen[:: _REQUESTS_TOGETHER // _REQUESTS_ALONE], 1))
                together.append(ask(url, chosen, _CLIENTS))
                memory.append(resident_mb(server.pid))
        finally:
            server.terminate()
        server.communicate()
    for clients, rounds in (1, alone), (_CLIENTS, together):
        rates, latencies, differing = zip(*rounds, strict=True)
        print(
            f"{clients:2} at once: {statistics.median(rates):,.0f} requests a second, "
            f"{statistics.median(latencies):.1f} ms each; {sum(differing)} answers differ from mode=predict's"
        )
    ratios = [many[0] / one[0] for one, many in zip(alone, together, strict=True)]
    print(f"Ratio {statistics.median(ratios):.1f}, from {min(ratios):.1f} to {max(ratios):.1f}")
    print(f"MB after each round: {' '.join(f'{size:.0f}' for size in memory)}; exit status {server.returncode}")


if __name__ == "__main__":
    main(*sys.argv[1:])
