"""Builds, runs benchmarks beside their peers, and writes their ratios to target/bench.json."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from daemon import PARTS
from harness import REPOSITORY, print_table

BINARY = REPOSITORY / "target/release/provstream"
RESULTS = REPOSITORY / "target/bench.json"
STACK = REPOSITORY / "scripts/stack"

BENCHMARKS = {
    **{part: ["daemon.py", "--only", part] for part in PARTS},
    "commands": ["commands.py"],
    "resolve": ["resolve.py"],
    "store": ["store.py", "--only", "writer"],
    "queries": ["store.py", "--only", "queries"],
    "monitor": ["monitor.py"],
    "endpoint": ["endpoint.py"],
    "restarts": ["restarts.py"],
}
# The benchmark behind each headline ratio. These run by default.
HEADLINES = {
    "cpu-vs-copy": "copy",
    "cpu-vs-streams": "streams",
    "wall-vs-streams": "streams",
    "memory-vs-streams": "streams",
    "restore-vs-streams": "restore",
    "resolve-vs-laurel": "resolve",
    "store-vs-copy": "store",
}


def parse_arguments() -> tuple[list[str], Path | None, list[str]]:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        usage="%(prog)s [NAME ...] [--stack DIR] [-- OPTION ...]",
        description=f"{__doc__} In a ratio, more is better for us. Options after -- go to each "
        "benchmark; see python3 benches/daemon.py --help.",
        epilog="Example: scripts/bench cpu-vs-copy -- --workload churn",
    )
    known = ["all", *BENCHMARKS, *HEADLINES]
    listed = f"{', '.join(known)} (default: those with -vs-)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=listed)
    parser.add_argument("--stack", type=Path, metavar="DIR", help="default: a new one")
    words = [*sys.argv[1:], "--"]
    args = parser.parse_args(words[: words.index("--")])
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")
    names = {HEADLINES.get(name, name) for name in args.names or HEADLINES}
    if "all" in names:
        names = set(BENCHMARKS)
    if "streams" in names:
        names.discard("copy")  # The copy takes its turns there too.
    chosen = [name for name in BENCHMARKS if name in names]
    return chosen, args.stack, words[words.index("--") + 1 : -1]


def run(name: str, stack: Path, options: list[str]) -> dict[str, float] | None:
    """Shows its output as it comes, but for the ratios on the last line. None if it failed."""
    print(f"== {name}", flush=True)
    script, *own = BENCHMARKS[name]
    command: list[str | Path] = [sys.executable, "-u", REPOSITORY / "benches" / script, *own]
    command += ["--binary", BINARY, "--stack", stack, *options]
    ratios = None
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
        for line in benchmark.stdout or []:
            if line.startswith("{"):
                ratios = json.loads(line)
            else:
                print(line, end="", flush=True)
    return ratios if benchmark.returncode == 0 else None


def main() -> None:
    names, stack, options = parse_arguments()
    RESULTS.unlink(missing_ok=True)
    build = ["cargo", "build", "--release", "--workspace", "--bins", "--examples"]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    with ExitStack() as cleanup:
        if stack is None:
            stack = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            cleanup.callback(subprocess.call, [STACK, "down", stack, "--kill"])
            subprocess.run([STACK, "up", stack, "--binary", BINARY], check=True)
        results = {name: run(name, stack, options) for name in names}
    ratios = {key: ratio for found in results.values() for key, ratio in (found or {}).items()}
    print_table([["more is better", "ratio"], *([key, f"{it:.2f}"] for key, it in ratios.items())])
    RESULTS.write_text(json.dumps(ratios, indent=2) + "\n")
    if failed := [name for name, found in results.items() if found is None]:
        sys.exit(f"bench: {', '.join(failed)} failed; the cause is shown above")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"bench: {error.cmd[0]} failed; the cause is shown above")
