"""The writer beside psql's \\copy of the same rows, and find and trace as the graph grows."""

import argparse
import hashlib
import itertools
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import REPOSITORY, Site, fetch, new_site, options, print_ratios, print_table, wait_for

AGENTS = 20
ROUNDS = 3
QUERY_RUNS = 15
TABLES = ["event_ids", "nodes", "edges", "hosts"]


class Cost(NamedTuple):
    wall: float
    # Of the client and of the PostgreSQL backends that served it.
    cpu: float


def psql(url: str, script: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "-At", "--set", "ON_ERROR_STOP=1", url]
    return subprocess.check_output(command, input=script, text=True).strip()


@contextmanager
def new_database(stack: Path) -> Iterator[str]:
    server, name = (stack / "postgres.url").read_text().strip(), f"bench{secrets.token_hex(4)}"
    psql(server, f"CREATE DATABASE {name}; CHECKPOINT")
    try:
        yield f"{server.rsplit('/', 1)[0]}/{name}"
    finally:
        psql(server, f"DROP DATABASE {name} WITH (FORCE)")


def make_schema(site: Site, url: str) -> None:
    writer = site.start("database", "store", store__url=url, store__group=secrets.token_hex(8))
    writer.wait_for_output("storing partitions")
    writer.child.terminate()
    writer.succeed()
    psql(url, "TRUNCATE edges, nodes, event_ids, hosts")


def cpu_seconds(stat: str) -> float:
    """From the text of /proc/PID/stat."""
    user, system = stat.rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def time_writer(site: Site, url: str, events: int) -> Cost:
    writer = site.start("database", "store", store__url=url, store__group=secrets.token_hex(8))
    metrics = writer.url() + "metrics"
    writer.wait_for_output("storing partitions")
    started = time.monotonic()
    done = f"provstream_store_events_total {events}\n".encode()
    wait_for("the writer", lambda: done in fetch(metrics), pause=0.05)
    wall = time.monotonic() - started
    backends = psql(
        url,
        """SELECT pid FROM pg_stat_activity
           WHERE application_name = 'provstream' AND datname = current_database()""",
    )
    stats = [Path(f"/proc/{pid}/stat").read_text() for pid in backends.split()]
    cpu = writer.cpu_seconds() + sum(map(cpu_seconds, stats))
    writer.child.terminate()
    writer.succeed()
    return Cost(wall, cpu)


def time_copy(url: str, folder: str) -> Cost:
    copies = "".join(f"\\copy {name} FROM '{folder}/{name}' (FORMAT binary)\n" for name in TABLES)
    started, before = time.monotonic(), os.times()
    stat = psql(url, f"BEGIN;\n{copies}COMMIT; SELECT pg_read_file('/proc/self/stat')")
    wall, after = time.monotonic() - started, os.times()
    own = after.children_user + after.children_system
    return Cost(wall, own - before.children_user - before.children_system + cpu_seconds(stat))


def fill_topic(site: Site, events: int) -> None:
    site.start("eventprocessor", "run", processor__flush_timeout="1s")
    site.run("agent", "simulate", "--agents", AGENTS, "--events", events // AGENTS, "--seed", 1)


def bench_writer(args: argparse.Namespace) -> dict[str, float]:
    ours, theirs = [], []
    with new_site(args) as site, new_site(args) as idle, tempfile.TemporaryDirectory() as folder:
        fill_topic(site, args.events)
        # This first pass waits for the processor, and leaves the rows for psql.
        with new_database(args.stack) as url:
            time_writer(site, url, args.events)
            for name in TABLES:
                psql(url, f"\\copy (TABLE {name}) TO '{folder}/{name}' (FORMAT binary)")
            days = psql(url, "SELECT DISTINCT day FROM edges").split()
            nodes, size = psql(
                url, "SELECT count(*), pg_database_size(current_database()) FROM nodes"
            ).split("|")
        for _ in range(ROUNDS):
            with new_database(args.stack) as url:
                ours.append(time_writer(site, url, args.events))
            with new_database(args.stack) as url:
                make_schema(idle, url)
                psql(url, "".join(f"SELECT open_day('{day}');" for day in days))
                theirs.append(time_copy(url, folder))
    store, copy = (
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in (ours, theirs)
    )
    print(f"{args.events} events, {nodes} nodes, {int(size) // args.events} bytes an event on disk")
    print_table(
        [["", "events/s", "seconds", "CPU seconds"]]
        + [
            [name, f"{args.events / cost.wall:.0f}", f"{cost.wall:.1f}", f"{cost.cpu:.1f}"]
            for name, cost in [("provstream store", store), ("psql \\copy", copy)]
        ]
    )
    return {"store-vs-copy": copy.wall / store.wall, "store-cpu-vs-copy": copy.cpu / store.cpu}


def uuid_of(name: str) -> str:
    """As the function `id` in store.sql makes it."""
    return hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()


QUERIES = {
    "find a path": ["find", "/out/job-0004999.o"],
    "find a command": ["find", "build-job job-0004999"],
    "find a PID": ["find", "4312"],
    "trace backward": ["trace", uuid_of("output4999")],
    "trace forward": ["trace", uuid_of("output4950"), "--forward"],
    "trace past a hub": ["trace", uuid_of("shell")],
    "100 writers of a hub": ["trace", uuid_of("log"), "--max-nodes", "100"],
    "100 readers of a hub": ["trace", uuid_of("shell"), "--forward", "--max-nodes", "100"],
    "a hub, default limits": ["trace", uuid_of("log")],
}


def time_query(binary: Path, url: str, query: list[str]) -> tuple[float, int]:
    """Seconds for the whole command, and the lines that it printed."""
    env, started = {**os.environ, "PROVSTREAM_STORE__URL": url}, time.monotonic()
    output = subprocess.run([binary, *query], env=env, capture_output=True, check=True).stdout
    return time.monotonic() - started, output.count(b"\n")


def bench_queries(args: argparse.Namespace) -> dict[str, float]:
    sizes, script = [args.edges // 10, args.edges], (REPOSITORY / "benches/store.sql").read_text()
    with new_site(args) as idle, new_database(args.stack) as few, new_database(args.stack) as many:
        for url, edges in zip([few, many], sizes, strict=True):
            make_schema(idle, url)
            psql(url, f"\\set jobs {edges // 10}\n{script}")
        # Taken in turns, and the best of each, so that other load on the machine counts least.
        runs: dict[str, dict[str, list[tuple[float, int]]]] = {
            name: {few: [], many: []} for name in QUERIES
        }
        for _, name, url in itertools.product(range(QUERY_RUNS), QUERIES, [few, many]):
            runs[name][url].append(time_query(args.binary, url, QUERIES[name]))
    results = {name: [min(times) for times in both.values()] for name, both in runs.items()}
    print_table(
        [["", *(f"ms at {edges:,} edges (lines)" for edges in sizes)]]
        + [
            [name, *(f"{seconds * 1000:.0f} ({lines})" for seconds, lines in both)]
            for name, both in results.items()
        ]
    )
    return {
        f"{command}-small-vs-large": min(
            small / large
            for name, ((small, _), (large, _)) in results.items()
            if QUERIES[name][0] == command
        )
        for command in ("find", "trace")
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=["writer", "queries"])
    parser.add_argument("--events", type=int, default=400_000, help=f"a multiple of {AGENTS}")
    parser.add_argument("--edges", type=int, default=10_000_000, help="of the larger graph")
    args = parser.parse_args()
    benches = {"writer": bench_writer, "queries": bench_queries}
    ratios: dict[str, float] = {}
    for name in [args.only] if args.only else benches:
        ratios |= benches[name](args)
    print_ratios(ratios)


if __name__ == "__main__":
    main()
