"""How true the monitor's figures are, and what counting costs beside a consumer that only reads.

Needs `cargo build --release --example read`.
"""

import argparse
import socket
import statistics
import sys
import threading
import time
from typing import Any
from urllib.parse import urlsplit

from harness import (
    Process,
    Site,
    fetch_json,
    new_site,
    options,
    print_ratios,
    print_table,
    wait_for,
)

BROWSERS = 50
RATE = 5000
SECONDS = 25
# Name, agents, events of each, and events a second (none: as fast as they can be sent).
LOADS = [
    ("50,000 a second", 1000, 1000, 50_000),
    ("flat out", 1000, 3000, None),
    ("flat out", 10_000, 300, None),
]


def simulate(site: Site, agents: int, events: int, rate: int | None, seed: int = 1) -> Process:
    pace = ["--rate", rate] if rate else []
    size = ["--agents", agents, "--events", events]
    return site.start("agent", "simulate", *size, "--seed", seed, *pace)


def counted(url: str, events: int) -> Any:
    """The first report with at least this total."""

    def enough() -> Any:
        report = fetch_json(url + "api/rates")
        return report if report["total"]["events"] >= events else None

    return wait_for("the count", enough, 0.25)


def accuracy(args: argparse.Namespace) -> bool:
    rows: list[list[object]] = [["topic", "sent", "shown", "rate", "lowest", "median", "highest"]]
    right = True
    with new_site(args) as site:
        url = site.start("throughputmon", "monitor").url()
        processor = site.start("eventprocessor", "run", processor__flush_timeout="2s").url()
        sent = RATE * SECONDS
        for seed, topic in enumerate(["RawEvents", "ProcessedEvents"]):
            fetch_json(url + "api/topic", "PUT", {"topic": topic})
            sender = simulate(site, 100, sent // 100, RATE, seed)
            # The mean of five seconds, of what was committed five seconds ago, must be steady.
            time.sleep(15)
            rates = []
            while sender.child.poll() is None:
                rates.append(fetch_json(url + "api/rates")["rates"]["events_per_second"])
                time.sleep(1)
            sender.succeed()
            counted(url, sent)
            wait_for("the processor", lambda: caught_up(processor))
            shown = counted(url, sent)["total"]["events"]
            spread = [min(rates), statistics.median(rates), max(rates)]
            rows.append([topic, sent, shown, RATE, *map(round, spread)])
            right &= shown == sent and all(abs(rate / RATE - 1) <= 0.05 for rate in rates)
    print_table(rows)
    return right


def caught_up(processor: str) -> bool:
    return not any(actor.get("lag") for actor in fetch_json(processor + "debug/actors")["actors"])


def browse(url: str) -> None:
    """Takes the live stream, as an open page does, until the monitor ends."""
    address = urlsplit(url)
    with socket.create_connection((address.hostname, address.port or 80)) as stream:
        stream.sendall(b"GET /api/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
        while stream.recv(1 << 16):
            pass


def cost(args: argparse.Namespace, agents: int, events: int, rate: int | None) -> list[float]:
    """Both read the same records at the same time. Gives each one's events per CPU-second."""
    total = agents * events
    with new_site(args) as site:
        monitor = site.start("throughputmon", "monitor")
        url = monitor.url()
        for _ in range(BROWSERS):
            threading.Thread(target=browse, args=[url], daemon=True).start()
        peer = [args.binary.parent / "examples/read", args.stack / "throughputmon.toml"]
        with Process([*peer, site.prefix + "RawEvents", str(total)]) as reader:
            reader.wait_for_output("ready")
            time.sleep(1)
            both = [monitor, reader]
            before = [process.cpu_seconds() for process in both]
            simulate(site, agents, events, rate).succeed()
            reader.wait_for_output("done")
            counted(url, total)
            return [total / (p.cpu_seconds() - cpu) for p, cpu in zip(both, before, strict=True)]


def main() -> None:
    args = options(__doc__).parse_args()
    right = accuracy(args)
    rows: list[list[object]] = [["events per CPU-second", "agents", "monitor", "bare", "ratio"]]
    ratios = []
    for name, agents, events, rate in LOADS:
        ours, bare = cost(args, agents, events, rate)
        ratios.append(ours / bare)
        rows.append([name, agents, f"{ours:,.0f}", f"{bare:,.0f}", f"{ours / bare:.2f}"])
    print_table(rows)
    print_ratios({"monitor-vs-read": min(ratios)})
    if not right:
        sys.exit("the monitor showed a wrong total, or a rate more than 5% off")


if __name__ == "__main__":
    main()
