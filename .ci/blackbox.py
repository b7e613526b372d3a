#!/usr/bin/env python3
"""Has ../shared/tools/blackbox.py judge `provstream run` on real Kafka, in four ways.

    PYTHONPATH=benches python3 .ci/blackbox.py --binary BINARY --stack DIR

The daemon runs as eventprocessor, over TLS. The Python that runs this needs confluent-kafka and
grpcio-tools.
"""

import argparse
import json
import re
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import REPOSITORY, Process, Site, fetch, new_site, options, wait_for

BUFFER_LIMIT = 500
SETTINGS: dict[str, Any] = {
    "processor__buffer_limit": BUFFER_LIMIT,
    "processor__flush_timeout": "10s",
    "processor__offset_commit_interval": "1s",
}
SMALL = ["--agents", "6", "--events", "4000"]
# It sends for a minute, which outlasts the faults.
PACED = ["--agents", "6", "--events", "8000", "--rate", "800"]


def start_node(site: Site) -> Process:
    return site.start("eventprocessor", "run", **SETTINGS)


def wait_for_commit(node: Process) -> None:
    metrics = node.url() + "metrics"
    pattern = rb"(?m)^provstream_events_emitted_total [1-9]"
    wait_for("the node to commit events", lambda: re.search(pattern, fetch(metrics)), pause=0.25)


def leave_alone(site: Site) -> None:
    start_node(site)


def kill_three_times(site: Site) -> None:
    for _ in range(3):
        with start_node(site) as node:
            wait_for_commit(node)
            # Halfway to the next commit.
            time.sleep(0.5)
    start_node(site)


def join_and_leave(site: Site) -> None:
    wait_for_commit(start_node(site))
    for _ in range(2):
        second = start_node(site)
        wait_for_commit(second)
        time.sleep(3)
        second.child.terminate()
        second.succeed()
        time.sleep(3)


WAYS: dict[str, tuple[Callable[[Site], None], list[str]]] = {
    "undisturbed": (leave_alone, SMALL),
    "late events": (leave_alone, [*SMALL, "--late-after", str(BUFFER_LIMIT)]),
    "SIGKILL three times": (kill_three_times, PACED),
    "a node joins and leaves": (join_and_leave, PACED),
}


def passes(args: argparse.Namespace, way: str) -> bool:
    run_nodes, load = WAYS[way]
    with new_site(args, partitions=4) as site, tempfile.NamedTemporaryFile("w") as config:
        kafka = tomllib.loads((args.stack / "admin.toml").read_text())["kafka"]
        kafka["topic_prefix"] = site.prefix
        lines = [f"{key} = {json.dumps(value)}" for key, value in kafka.items()]
        print("[kafka]", *lines, sep="\n", file=config, flush=True)
        command = [sys.executable, args.tools / "blackbox.py", "--config", config.name]
        with Process([*command, "--linger", "3", *load]) as judge:
            run_nodes(site)
            in_time = judge.child.poll() is None
            passed = judge.child.wait() == 0
            output = judge.output().strip()
    print(f"{way}: {output.splitlines()[-1] if passed else output}", flush=True)
    if not in_time:
        print(f"{way}: the check ended before the faults did", flush=True)
    return passed and in_time


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--tools", type=Path, default=REPOSITORY.parent / "shared/tools")
    args = parser.parse_args()
    # They mostly wait.
    with ThreadPoolExecutor(2) as pool:
        return int(not all(list(pool.map(lambda way: passes(args, way), WAYS))))


if __name__ == "__main__":
    sys.exit(main())
