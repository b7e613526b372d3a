"""Checks `provstream resolve` on the public sample logs against the counts in their SOURCES.md.

python3 .ci/public_logs.py target/release/provstream ../shared/data/public
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

NOTHING_TO_MAP = {"centos7-node-prefix.log", "execve-only.log", "rare.log"}
UNREADABLE = {"rhel7-boot-to-halt.log": 119, "rhel7-no-final-newline.log": 1}
SAME_GRAPH = [
    ("in-order.log", "interleaved.log"),
    ("v9.evtx", "v9-newest-first.xml"),
    ("dirty-pid-reuse.evtx", "dirty-pid-reuse.jsonl"),
]
HOSTS = {"bare-eventdata-three-hosts.jsonl": 3}


class Result(NamedTuple):
    status: int
    events: list[Any]
    summary: str


def resolve(binary: str, log: Path) -> Result:
    done = subprocess.run([binary, "resolve", log], capture_output=True, text=True, check=False)
    events = [json.loads(line) for line in done.stdout.split("\n") if line]
    return Result(done.returncode, events, done.stderr)


def processes(result: Result) -> Iterator[tuple[str, str, Any]]:
    """The agent, identity and properties of each mention of a process."""
    for event in result.events:
        for side in (event["source"], event["destination"]):
            if side and side["object_type"] == "Process":
                yield event["agent_id"], side["persistent_identifier"], side["properties"]


def reused_pids(result: Result) -> int:
    holders = defaultdict(set)
    for agent, identity, properties in processes(result):
        if "pid" in properties:
            holders[agent, properties["pid"]].add(identity)
    return sum(len(identities) > 1 for identities in holders.values())


def comparisons(log: Path, counts: list[int], result: Result) -> dict[str, tuple[object, object]]:
    """What was found, and what was expected."""
    summary = re.search(
        r"read (\d+) log events.* (\d+) mapped.* (\d+) left out, (\d+) unr", result.summary
    )
    read, mapped, left_out, unreadable = map(int, summary.groups()) if summary else [-1] * 4
    is_empty = log.name in NOTHING_TO_MAP
    agents = {event["agent_id"] for event in result.events}
    found: dict[str, tuple[object, object]] = {
        "exit status": (result.status, int(is_empty)),
        "says that nothing maps": ("no event in it can be mapped" in result.summary, is_empty),
        "events read": (read, counts[0]),
        "events accounted for": (mapped + left_out, counts[0]),
        "unreadable": (unreadable, UNREADABLE.get(log.name, 0)),
        "late": (sum(event["late"] for event in result.events), 0),
        "agents": (len(agents), HOSTS.get(log.name, int(not is_empty))),
    }
    if log.parent.name == "auditd":
        return {**found, "reused PIDs": (reused_pids(result), 0)}
    pairs = {(identity, properties.get("guid")) for _, identity, properties in processes(result)}
    return {
        **found,
        "identities": (len({identity for identity, _ in pairs}), counts[1]),
        "GUIDs": (len({guid for _, guid in pairs}), counts[1]),
        "pairs of the two": (len(pairs), counts[1]),
        "reused PIDs": (reused_pids(result), counts[2]),
    }


def main(binary: str, folder: Path) -> int:
    rows = re.findall(
        r"^\| `(.+?)` .*\| (\d+) \| (\d+) \| (\d+) \|$",
        (folder / "SOURCES.md").read_text(),
        re.MULTILINE,
    )
    counts = {name: [int(number) for number in numbers] for name, *numbers in rows}
    results, faults = {}, []
    for log in sorted(folder.glob("*/*")):
        results[log.name] = result = resolve(binary, log)
        for what, (found, expected) in comparisons(log, counts[log.name], result).items():
            if found != expected:
                faults.append(f"{log.name}: {what}: {found}, not {expected}")
    faults += [f"{name} is missing" for name in counts.keys() - results.keys()]
    faults += [
        f"{a} and {b} differ" for a, b in SAME_GRAPH if results[a].events != results[b].events
    ]
    print(*faults, f"{'FAIL' if faults else 'PASS'}: {len(results)} public logs", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])) if len(sys.argv) == 3 else __doc__)
