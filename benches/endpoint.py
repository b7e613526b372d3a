"""How fast the debug endpoint answers with 10,000 agents under full load, and what polling costs."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from harness import (
    Process,
    fetch,
    fetch_json,
    new_site,
    options,
    print_ratios,
    print_table,
    wait_for,
)

AGENTS = 10_000
# What a dashboard with one partition unfolded asks each second, and what Prometheus asks.
POLLED = [
    "debug/actors",
    "debug/history",
    "debug/restarts",
    "debug/actors/partition/0?limit=20",
    "metrics",
]
TIMED = [*POLLED, "debug/agents?search=ffffff", "debug/actors/partition/0?limit=10000", "readyz"]
ENDPOINT_THREADS = ("actix-server", "debug-http", "history")
GOAL = 0.02


def endpoint_cpu_seconds(node: Process) -> float:
    tasks = Path(f"/proc/{node.child.pid}/task").iterdir()
    own = [task for task in tasks if (task / "comm").read_text().startswith(ENDPOINT_THREADS)]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def under_load(args: argparse.Namespace, ask: Callable[[str], object], pause: float) -> list[float]:
    """Works off a backlog, calling `ask` between pauses.

    Gives the events a second, the events per CPU-second, and the endpoint's share of the CPU.
    """
    total = AGENTS * args.events
    with new_site(args) as site:
        site.run("agent", "simulate", "--agents", AGENTS, "--events", args.events)
        # With small buffers the events flow on, instead of waiting for flush_timeout.
        node = site.start("eventprocessor", "run", processor__buffer_limit=50)
        url = node.url()

        def read() -> int:
            return int(fetch_json(url + "debug/actors")["totals"]["read"])

        wait_for("every partition", lambda: not fetch_json(url + "debug/actors")["unready"])
        while (first := read()) < total / 10:
            time.sleep(0.1)
        began, cpu, own = time.monotonic(), node.cpu_seconds(), endpoint_cpu_seconds(node)
        while time.monotonic() - began < args.seconds:
            ask(url)
            time.sleep(pause)
        own, cpu = endpoint_cpu_seconds(node) - own, node.cpu_seconds() - cpu
        if (last := read()) >= total:
            raise SystemExit("the backlog ran out; raise --events or lower --seconds")
        return [(last - first) / (time.monotonic() - began), (last - first) / cpu, own / cpu]


def answer_times(args: argparse.Namespace) -> None:
    times: dict[str, list[float]] = {path: [] for path in TIMED}

    def ask(url: str) -> None:
        for path, taken in times.items():
            began = time.perf_counter()
            fetch(url + path)
            taken.append((time.perf_counter() - began) * 1000)

    under_load(args, ask, 0.05)
    rows = [
        [f"GET /{path}", len(ms), f"{statistics.median(ms):.1f}", f"{max(ms):.1f}"]
        for path, ms in times.items()
    ]
    print_table([["request", "count", "median ms", "worst ms"], *rows])


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--events", type=int, default=800, help="in the backlog, for each agent")
    parser.add_argument("--seconds", type=float, default=8, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    answer_times(args)
    asks: dict[str, Callable[[str], object]] = {
        "left alone": lambda _: None,
        "polled each second": lambda url: [fetch(url + path) for path in POLLED],
    }
    runs: dict[str, list[list[float]]] = {name: [] for name in asks}
    for _ in range(args.rounds):
        for name, ask in asks.items():
            runs[name].append(under_load(args, ask, 1))
    rows: list[list[object]] = [["", "events a second", "per CPU-second", "endpoint's CPU share"]]
    for name, results in runs.items():
        rate, per_cpu, share = zip(*results, strict=True)
        spans = [f"{min(figure):,.0f} to {max(figure):,.0f}" for figure in (rate, per_cpu)]
        rows.append([name, *spans, f"{statistics.median(share):.2%}"])
    print_table(rows)
    print_ratios({"polling-vs-goal": GOAL / statistics.median(share)})


if __name__ == "__main__":
    main()
