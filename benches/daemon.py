"""`provstream run` beside the same job on Kafka Streams, and beside a bare copy of the topic."""

import argparse
import json
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

from contenders import (
    Backlog,
    Contender,
    Copy,
    Daemon,
    Drain,
    Restore,
    Streams,
    build_streams,
    rig,
    start_streams,
    stop,
    wait_until_ready,
)
from harness import REPOSITORY, new_site, options, print_ratios, print_table

Ratios = dict[str, float]
RESULTS = REPOSITORY / "target/drains.json"
AUDIT_LOG = REPOSITORY / "src/demo/build-01.audit.log.gz"
OURS, STREAMS, PASS_THROUGH, COPY = (
    "provstream",
    "Kafka Streams",
    "Streams pass-through",
    "bare copy",
)
# Tight where memory is compared, and ample elsewhere.
JOB_HEAP_MIB, PASS_THROUGH_HEAP_MIB, AMPLE_HEAP_MIB = 512, 128, 3072
# Compact headers came with Java 25.
JVM_OPTIONS = "-XX:+UseParallelGC -XX:+IgnoreUnrecognizedVMOptions -XX:+UseCompactObjectHeaders"
SPREAD = (min, statistics.median, max)
WARM_UP_EVENTS = 1_500_000
IDLE_SECONDS = 10
IDLE_GOAL, DELAY_GOAL = 0.01, 0.1


class Workload(NamedTuple):
    agents: int
    events: int
    source: Sequence[object]


WORKLOADS = {
    "churn": Workload(20, 1_500_000, ["--mix", "churn"]),
    "busy": Workload(10, 500_000, ["--mix", "usual"]),
    "quiet": Workload(10_000, 500_000, ["--mix", "usual"]),
    "hot": Workload(1, 500_000, ["--mix", "usual"]),
    "large": Workload(4, 100_000, ["--mix", "large"]),
    "audit": Workload(100, 400_000, ["--log", AUDIT_LOG]),
}
GROWTH = Workload(20, 2_000_000, ["--mix", "growth"])
NEARLY_EMPTY = Workload(100, 1000, ["--mix", "usual"])
FIXED_COSTS: dict[object, float] = {}


@contextmanager
def loaded(args: argparse.Namespace, workload: Workload) -> Iterator[Backlog]:
    events = max(int(workload.events * args.scale), workload.agents, NEARLY_EMPTY.events)
    size = ["--agents", workload.agents, "--events", events]
    with new_site(args) as site:
        yield Backlog(site, **rig(site, "load", *size, "--seed", args.seed, *workload.source))


def streams(args: argparse.Namespace, job: str, heap_mib: int) -> AbstractContextManager[Streams]:
    settings = {"job.name": job, **dict(setting.split("=", 1) for setting in args.streams)}
    return start_streams([args.java, *args.jvm.split()], args.heap or heap_mib, settings)


def spread(values: Sequence[float], unit: float = 1, digits: int = 0) -> str:
    low, median, high = (f"{pick(values) / unit:,.{digits}f}" for pick in SPREAD)
    return f"{median} ({low}-{high})"


def fixed_cost(args: argparse.Namespace, contender: Contender) -> float:
    """The CPU seconds of starting, logging in and stopping, which would blur those of the events."""
    kind = contender if isinstance(contender, Streams) else type(contender)
    if kind not in FIXED_COSTS:
        with loaded(args, NEARLY_EMPTY) as backlog:
            FIXED_COSTS[kind] = backlog.events / contender.drain(backlog).events_per_cpu_second
        print(f"{type(contender).__name__} starts and stops in {FIXED_COSTS[kind]:.2f} CPU seconds")
    return FIXED_COSTS[kind]


def race(
    args: argparse.Namespace, title: str, backlog: Backlog, contenders: Mapping[str, Contender]
) -> dict[str, Drain]:
    """Prints the contenders' figures, taken in turns, and gives their medians."""
    for contender in contenders.values():
        while (
            isinstance(contender, Streams) and contender.events_seen < WARM_UP_EVENTS * args.scale
        ):
            contender.drain(backlog)

    def drain(contender: Contender) -> Drain:
        fixed, whole = fixed_cost(args, contender), contender.drain(backlog)
        seconds = backlog.events / whole.events_per_cpu_second - fixed
        return whole._replace(events_per_cpu_second=backlog.events / seconds)

    turns = [[drain(contender) for contender in contenders.values()] for _ in range(args.turns)]
    runs = dict(zip(contenders, zip(*turns, strict=True), strict=True))
    return report(title, backlog, runs)


def report(title: str, backlog: Backlog, runs: Mapping[str, Sequence[Drain]]) -> dict[str, Drain]:
    print(f"{title}: {backlog.events:,} events of {backlog.bytes // backlog.events} bytes")
    rows = [["", "1000 events/s", "1000 events/CPU-s", "peak MB", "changelog B/event"]]
    medians = {}
    for name, drains in runs.items():
        columns = list(zip(*drains, strict=True))
        rows.append([name, *map(spread, columns, [1e3, 1e3, 1e6, 1], [0, 0, 0, 1])])
        medians[name] = Drain(*map(statistics.median, columns))
    print_table(rows)
    return medians


def compare(medians: Mapping[str, Drain]) -> Ratios:
    ours = medians[OURS]
    ratios = {
        f"cpu-vs-{key}": ours.events_per_cpu_second / medians[name].events_per_cpu_second
        for name, key in [(COPY, "copy"), (STREAMS, "streams"), (PASS_THROUGH, "pass-through")]
        if name in medians
    }
    if peer := medians.get(STREAMS):
        ratios["wall-vs-streams"] = ours.events_per_second / peer.events_per_second
        ratios["memory-vs-streams"] = peer.peak_bytes / ours.peak_bytes
        changelog = peer.changelog_bytes_per_event / ours.changelog_bytes_per_event
        ratios["changelog-vs-streams"] = changelog
    return ratios


def beside_copy(args: argparse.Namespace) -> Ratios:
    with loaded(args, WORKLOADS[args.workload]) as backlog:
        return compare(race(args, args.workload, backlog, {OURS: Daemon(), COPY: Copy()}))


def beside_all(args: argparse.Namespace) -> Ratios:
    with (
        loaded(args, WORKLOADS[args.workload]) as backlog,
        streams(args, "resolve", JOB_HEAP_MIB) as job,
        streams(args, "pass-through", PASS_THROUGH_HEAP_MIB) as pass_through,
    ):
        contenders: dict[str, Contender] = {
            OURS: Daemon(),
            STREAMS: job,
            PASS_THROUGH: pass_through,
            COPY: Copy(),
        }
        medians = race(args, args.workload, backlog, contenders)
    RESULTS.write_text(json.dumps({name: drain._asdict() for name, drain in medians.items()}))
    return compare(medians)


def other_workloads(args: argparse.Namespace) -> Ratios:
    ratios: Ratios = {}
    with streams(args, "resolve", AMPLE_HEAP_MIB) as job:
        for name in (name for name in WORKLOADS if name != args.workload):
            with loaded(args, WORKLOADS[name]) as backlog:
                medians = race(args, name, backlog, {OURS: Daemon(), STREAMS: job, COPY: Copy()})
            found = compare(medians)
            del found["memory-vs-streams"]
            ratios |= {f"{key}-{name}": ratio for key, ratio in found.items()}
    return ratios


def restore(args: argparse.Namespace) -> Ratios:
    daemon = Daemon()
    with ExitStack() as cleanup:
        # Each keeps its changelog through the turns, so each has topics of its own.
        ours, theirs = (cleanup.enter_context(loaded(args, GROWTH)) for _ in range(2))
        job = cleanup.enter_context(streams(args, "resolve", AMPLE_HEAP_MIB))
        report(
            "growth, with start-up",
            ours,
            {OURS: [daemon.drain(ours)], f"{STREAMS}, cold": [job.drain(theirs)]},
        )
        job.restore(theirs.site, identities := ours.events)
        turns = [
            [
                daemon.restore(ours.site, identities),
                job.restore(theirs.site, identities),
                Copy().restore(ours.site),
            ]
            for _ in range(args.turns)
        ]
    rows, medians = [[f"restoring {identities:,} identities", "seconds", "peak MB"]], []
    for name, runs in zip([OURS, STREAMS, "bare read"], zip(*turns, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        rows.append([name, spread(seconds, digits=2), spread(peaks, 1e6)])
        medians.append(Restore(statistics.median(seconds), statistics.median(peaks)))
    print_table(rows)
    own, peer, bare = medians
    return {
        "restore-vs-streams": peer.seconds / own.seconds,
        "restore-vs-read": bare.seconds / own.seconds,
    }


def ten_times(args: argparse.Namespace) -> Ratios:
    """More is better: 1 means that an event costs no more."""

    def cost(title: str, workload: Workload, daemon: Daemon) -> float:
        with loaded(args, workload) as backlog:
            return race(args, title, backlog, {OURS: daemon})[OURS].events_per_cpu_second

    quiet, hot, usual = WORKLOADS["quiet"], WORKLOADS["hot"], Daemon()
    pairs = {
        "agents": [(quiet._replace(agents=1000), usual), (quiet, usual)],
        "identities": [
            (GROWTH._replace(events=200_000), usual),
            (GROWTH, usual),
        ],
        "buffer": [(hot, usual), (hot, Daemon(buffer_limit=50_000))],
    }
    ratios = {}
    for name, (small, large) in pairs.items():
        before = cost(name, *small)
        ratios[f"ten-times-{name}"] = cost(f"ten times the {name}", *large) / before
    return ratios


def workers(args: argparse.Namespace) -> Ratios:
    with loaded(args, WORKLOADS[args.workload]) as backlog:
        contenders = {"1 worker": Daemon(workers=1), "2 workers": Daemon(workers=2)}
        one, two = race(args, args.workload, backlog, contenders).values()
    return {"two-workers-vs-one": two.events_per_second / one.events_per_second}


def idle(args: argparse.Namespace) -> Ratios:
    with loaded(args, WORKLOADS["quiet"]._replace(events=200_000)) as backlog:
        daemon = Daemon().start(backlog.site)
        rig(backlog.site, "await", backlog.events)
        time.sleep(IDLE_SECONDS)
        shares = []
        for _ in range(args.turns):
            before = daemon.cpu_seconds()
            time.sleep(IDLE_SECONDS)
            shares.append((daemon.cpu_seconds() - before) / IDLE_SECONDS)
    print_table([["idle agents", "% of a core"], ["10,000", spread(shares, 0.01, 2)]])
    return {"idle-vs-goal": IDLE_GOAL / statistics.median(shares)}


def delay(args: argparse.Namespace) -> Ratios:
    hold, interval = 1.0, 1.0
    daemon = Daemon(flush_timeout=f"{hold}s", offset_commit_interval=f"{interval}s")
    runs = []
    for _ in range(args.turns):
        with new_site(args) as site:
            wait_until_ready(node := daemon.start(site))
            runs.append(rig(site, "delay", "--agents", 1000, "--rate", args.rate, "--seconds", 12))
            stop(node)
    p50, p99 = ([run[key] - hold - interval for run in runs] for key in ("p50", "p99"))
    rates = [run["rate"] for run in runs]
    print(f"delay beyond a hold of {hold} s and a commit interval of {interval} s")
    print_table(
        [["events/s", "p50 ms", "p99 ms"], [spread(rates), spread(p50, 1e-3), spread(p99, 1e-3)]]
    )
    return {"delay-vs-goal": DELAY_GOAL / max(statistics.median(p99), 1e-3)}


PARTS = {
    "copy": beside_copy,
    "streams": beside_all,
    "workloads": other_workloads,
    "restore": restore,
    "ten-times": ten_times,
    "workers": workers,
    "idle": idle,
    "delay": delay,
}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS)[1:])
    parser.add_argument("--workload", choices=WORKLOADS, default="churn")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="of every backlog")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--rate", type=int, default=75_000, help="events a second, for delay")
    parser.add_argument("--java", default="java", help="17 or later")
    parser.add_argument("--jvm", default=JVM_OPTIONS, metavar="OPTIONS")
    parser.add_argument("--heap", type=int, metavar="MIB", help="of the JVMs")
    parser.add_argument("--streams", nargs="+", default=[], metavar="KEY=VALUE", help="settings")
    args = parser.parse_args()
    if {"streams", "workloads", "restore"} & set(args.only):
        build_streams()
    ratios: Ratios = {}
    for part in args.only:
        ratios |= PARTS[part](args)
    print_ratios(ratios)


if __name__ == "__main__":
    main()
