"""`resolve` beside Laurel and `ausearch -i`, on one audit log. It needs no broker.

The log is the recorded one, repeated at later times. Each program reads it from the page cache and
writes its text to /dev/null. Needs Debian's `laurel`, `auditd` and `time` packages.
"""

import argparse
import getpass
import gzip
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import harness

RECORDED = harness.REPOSITORY / "src/demo/build-01.audit.log.gz"
SECONDS_PER_COPY = 100

# Nothing is enriched or translated: that is Laurel at its fastest.
LAUREL_CONFIG = """directory = "{folder}"
user = "{user}"
[auditlog]
file = "-"
[transform]
execve-argv = ["array"]
[enrich]
pid = false
container = false
script = false
execve-env = []
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mib: float


def write_log(path: Path, megabytes: int, with_eoe: bool = False) -> None:
    text = gzip.decompress(RECORDED.read_bytes())
    if with_eoe:
        text = re.sub(rb"type=PROCTITLE (msg=\S+) .*\n", rb"\g<0>type=EOE \1 \n", text)
    first, *records = text.split(b"msg=audit(")
    parts = [(int(record[:10]), record[10:]) for record in records]
    copies = -(-megabytes * 10**6 // len(gzip.decompress(RECORDED.read_bytes())))
    with path.open("wb") as log:
        for shift in range(0, copies * SECONDS_PER_COPY, SECONDS_PER_COPY):
            log.write(first)
            log.writelines(b"msg=audit(%d%b" % (seconds + shift, rest) for seconds, rest in parts)


def measure(command: list[str | Path], log: Path, runs: int) -> Cost:
    """The best of the runs. GNU time, since a child of Python inherits its peak memory."""
    costs = []
    for _ in range(runs):
        with log.open("rb") as source:
            timed: list[str | Path] = ["time", "--format", "%e %U %S %M", *command]
            done = subprocess.run(
                timed, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
            )
        if done.returncode:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr.decode(errors='replace')}")
        wall, user, system, peak = map(float, done.stderr.splitlines()[-1].split())
        costs.append(Cost(wall, user + system, peak / 1024))
    return Cost(*map(min, zip(*costs, strict=True)))


def peer(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
        return found
    raise SystemExit(f"{name} is missing; run: apt-get install laurel auditd time")


def main(args: argparse.Namespace, folder: Path) -> None:
    laurel, ausearch, _ = map(peer, ["laurel", "ausearch", "time"])
    log, stream, small, config = (folder / name for name in ["log", "stream", "small", "config"])
    write_log(log, args.megabytes)
    write_log(small, args.megabytes // 10)
    # Laurel is a plugin of auditd, which marks the end of each event for it.
    write_log(stream, args.megabytes, with_eoe=True)
    config.write_text(LAUREL_CONFIG.format(folder=folder / "laurel", user=getpass.getuser()))

    ours = measure([args.binary, "resolve", "-"], log, args.runs)
    peers = {
        "laurel": measure([laurel, "--config", config], stream, args.runs),
        "ausearch": measure([ausearch, "-i", "--input", log], log, 1),
    }
    rows = {
        "resolve": ours,
        "resolve, a tenth of the log": measure([args.binary, "resolve", "-"], small, args.runs),
        **peers,
    }
    heading = [f"{log.stat().st_size / 1e6:.0f} MB", "wall s", "CPU s", "peak MiB"]
    cells = [[name, *(f"{figure:.2f}" for figure in cost)] for name, cost in rows.items()]
    harness.print_table([heading, *cells])
    harness.print_ratios(
        {f"resolve-vs-{name}": cost.cpu / ours.cpu for name, cost in peers.items()}
    )


if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
