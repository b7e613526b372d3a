"""How long each command takes from start to end, with a small fleet and with a large one."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contenders import Daemon, rig, stop, wait_until_ready
from harness import fetch, new_site, options, print_ratios, print_table

# Agents, and events of each.
SIZES = [(10, 1000), (10_000, 100)]
ABSENT_AGENT = "00000000-0000-4000-8000-000000000000"
QUESTIONS = {
    "init, with nothing to do": ["init"],
    "doctor": ["doctor"],
    "topics": ["topics"],
    "groups": ["groups"],
    "tail -n 10": ["tail", "ProcessedEvents", "-n", "10"],
    "tail --from start": ["tail", "ProcessedEvents", "--from", "start"],
    "tail --agent, no match": [
        "tail",
        "ProcessedEvents",
        "--from",
        "start",
        "--agent",
        ABSENT_AGENT,
    ],
}


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.seconds[name].append(time.monotonic() - began)


def take_turn(args: argparse.Namespace, watch: Stopwatch, agents: int, events: int) -> None:
    with new_site(args) as site, tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events"
        with watch.timing("simulate --out"):
            site.run("agent", "simulate", "--agents", agents, "--events", events, "--out", file)
        with watch.timing("resolve --format proto"):
            resolve = [args.binary, "resolve", "--format", "proto", file]
            subprocess.run(resolve, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        with watch.timing("ship --format proto"):
            site.run("agent", "ship", "--format", "proto", file, "--state-dir", folder)

        daemon = Daemon(flush_timeout="1s")
        node = daemon.start(site)
        rig(site, "await", agents * events)
        with watch.timing("run, SIGTERM to exit"):
            stop(node)
        with watch.timing("run, start to ready"):
            url = wait_until_ready(node := daemon.start(site))
        with watch.timing("actors"):
            site.run("eventprocessor", "actors", debug__listen=url.split("/")[2])
        stop(node)
        with watch.timing("monitor, start to first page"):
            fetch(site.start("throughputmon", "monitor").url())
        for name, command in QUESTIONS.items():
            with watch.timing(name):
                site.run("admin", *command)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    watches = [Stopwatch() for _ in SIZES]
    for _ in range(args.turns):
        for watch, size in zip(watches, SIZES, strict=True):
            take_turn(args, watch, *size)
    heading = ["ms", *(f"{agents:,} hosts, {agents * events:,} events" for agents, events in SIZES)]
    rows = [
        [name, *(f"{statistics.median(it.seconds[name]) * 1000:,.0f}" for it in watches)]
        for name in watches[0].seconds
    ]
    print_table([heading, *rows])
    print_ratios({})


if __name__ == "__main__":
    main()
