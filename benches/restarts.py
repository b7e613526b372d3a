"""How long each kind of restart pauses ProcessedEvents, as a reader outside sees it.

Three agents send steadily. One holds 100,000 identities; one shares its partition; one does not.
"""

import json
import statistics
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, pairwise
from typing import IO, Any

from harness import fetch_json, new_site, options, print_ratios, print_table, wait_for

RATE = 1000  # of each agent
COMMIT_INTERVAL = "50ms"
AFTERMATH = 1.5  # seconds watched once the actor runs again
GOAL = 1.0


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return bytes([number << 3]) + varint(value)
    return bytes([number << 3 | 2]) + varint(len(value)) + value


def read_of(agent: uuid.UUID, file: int) -> bytes:
    """An event, after its length, about a file that a required path identifies."""
    path = field(1, b"path") + field(2, field(1, b"/srv/data/part-%08d" % file) + field(7, 1))
    event = field(1, uuid.uuid4().bytes) + field(2, agent.bytes) + field(4, time.monotonic_ns())
    event += field(6, b"FileRead") + field(8, field(1, b"File") + field(2, path))
    return varint(len(event)) + event


def send(pipe: IO[bytes], events: Iterable[bytes]) -> None:
    pipe.write(b"".join(events))
    pipe.flush()


def send_steadily(pipe: IO[bytes], agents: list[uuid.UUID], stop: threading.Event) -> None:
    began = time.monotonic()
    for tick in count(1):
        files = range(RATE // 100)
        send(pipe, (read_of(agent, (tick + file) % 100) for agent in agents for file in files))
        if stop.wait(began + tick / 100 - time.monotonic()):
            return


def note_arrivals(pipe: IO[bytes], arrivals: dict[str, list[float]]) -> None:
    for line in pipe:
        if line.endswith(b"\n"):
            arrivals[json.loads(line)["key"]].append(time.monotonic())


def longest_gap(arrivals: list[float], start: float, end: float) -> float:
    times = [start, *(at for at in arrivals if start < at < end), end]
    return max(later - earlier for earlier, later in pairwise(times))


def wait_for_everyone(arrivals: dict[str, list[float]]) -> None:
    """So that a pause which outlasts the watch is not cut short by it."""
    now = time.monotonic()
    wait_for("output", lambda: all(times[-1] > now for times in arrivals.values()))


def choose_agents(pipe: IO[bytes], url: str) -> list[str]:
    """The paths of two agents on one partition, and of one on the other."""
    # Enough to fill the first block, which ship waits for.
    send(pipe, (read_of(uuid.UUID(int=n), file) for n in range(1, 21) for file in range(200)))

    def everyone() -> Any:
        found = fetch_json(url + "debug/agents")
        return found if len(found) == 20 else None

    paths = [agent["path"] for agent in wait_for("the agents", everyone)]
    return [paths[0], paths[1], paths[-1]]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--identities", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with new_site(args, partitions=2) as site:
        node = site.start(
            "eventprocessor", "run", processor__offset_commit_interval=COMMIT_INTERVAL
        )
        url = node.url()
        ship = site.start("agent", "ship", "--format", "proto", "-", piped=True).child
        assert ship.stdin
        paths = choose_agents(ship.stdin, url)
        agents = [uuid.UUID(path.rpartition("/")[2]) for path in paths]
        send(ship.stdin, (read_of(agents[0], file) for file in range(args.identities)))
        stop = threading.Event()
        sender = threading.Thread(
            target=send_steadily, args=[ship.stdin, agents, stop], daemon=True
        )
        sender.start()
        large = url + "debug/actors/" + paths[0]
        wait_for("the identities", lambda: fetch_json(large)["identities"] == args.identities)
        # By then the agents that sent only once no longer hold the watermark back.
        time.sleep(35)

        arrivals: dict[str, list[float]] = defaultdict(list)
        tail = ["tail", "ProcessedEvents", "--follow"]
        lines = site.start("throughputmon", *tail, piped=True).child.stdout
        threading.Thread(target=note_arrivals, args=[lines, arrivals], daemon=True).start()
        wait_for("output", lambda: len(arrivals) >= len(agents))

        kinds = {
            "nothing": None,
            "agent": paths[0],
            "changelog": "partition/0/changelog",
            "commit": "partition/0/commit",
            "partition": "partition/0",
            "consumer": "consumer",
        }
        gaps: dict[str, list[list[float]]] = defaultdict(list)
        for _ in range(args.rounds):
            for kind, path in kinds.items():
                start = time.monotonic()
                if path:
                    fetch_json(f"{url}debug/actors/{path}/restart", "POST")
                time.sleep(AFTERMATH)
                wait_for_everyone(arrivals)
                end = time.monotonic()
                gaps[kind].append([longest_gap(arrivals[str(a)], start, end) for a in agents])
        stop.set()
        sender.join()

    def spread(pauses: tuple[float, ...]) -> str:
        return f"{statistics.median(pauses) * 1000:.0f} ({max(pauses) * 1000:.0f})"

    print("The longest gap in an agent's output, in ms: median (worst)")
    heading = ["restarted", "the large agent", "its neighbour", "other partition"]
    rows = [[kind, *map(spread, zip(*rounds, strict=True))] for kind, rounds in gaps.items()]
    print_table([heading, *rows])
    slowest = max(statistics.median(gap[0] for gap in rounds) for rounds in gaps.values())
    print_ratios({"restart-vs-goal": GOAL / slowest})


if __name__ == "__main__":
    main()
