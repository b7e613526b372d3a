"""What the benchmarks share: their options, topics of their own, processes, and their output."""

import argparse
import copy
import json
import os
import re
import secrets
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

REPOSITORY = Path(__file__).resolve().parent.parent
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--binary", type=Path, required=True, help="a release build of provstream")
    parser.add_argument("--stack", type=Path, required=True, help="made by scripts/stack up")
    return parser


def wait_for(what: str, answer: Callable[[], T | None], pause: float = 0.1) -> T:
    """Asks again and again until the answer is true, for five minutes at most."""
    deadline = time.monotonic() + 300
    while not (found := answer()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return found


def fetch(url: str, method: str = "GET", body: object = None) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    with DIRECT.open(urllib.request.Request(url, data, method=method), timeout=120) as answer:
        return bytes(answer.read())


def fetch_json(url: str, method: str = "GET", body: object = None) -> Any:
    return json.loads(fetch(url, method, body))


class Process:
    """A child whose output is kept in a file. It is killed when its `with` ends."""

    def __init__(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        piped: bool = False,
    ) -> None:
        """If `piped`, its standard input and output are `child.stdin` and `child.stdout`."""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self.child = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE if piped else None,
            stdout=subprocess.PIPE if piped else self._output,
            stderr=self._output,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()
        self._output.close()

    def output(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), size, 0).decode(errors="replace")

    def wait_for_output(self, pattern: str) -> str:
        def found() -> re.Match[str] | None:
            ended = self.child.poll() is not None
            match = re.search(pattern, self.output())
            if ended and not match:
                raise RuntimeError(f"{self.child.args!r} ended:\n{self.output()}")
            return match

        return wait_for(pattern, found).group()

    def url(self) -> str:
        return self.wait_for_output(r"http://[\d.:]+/")

    def succeed(self) -> str:
        if self.child.wait() != 0:
            raise RuntimeError(f"{self.child.args!r} failed:\n{self.output()}")
        return self.output()

    def cpu_seconds(self) -> float:
        """Of all its threads, those that have ended too."""
        # The id of another process's CPU clock, as clock_getcpuclockid(3) makes it on Linux.
        return time.clock_gettime((~self.child.pid << 3) | 2)

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


class Site:
    """Topics under a prefix of their own."""

    def __init__(self, binary: Path, stack: Path, cleanup: ExitStack) -> None:
        self.binary, self.stack, self._cleanup = binary, stack, cleanup
        self.prefix = f"bench{secrets.token_hex(4)}-"

    def start(self, role: str, *args: object, piped: bool = False, **settings: object) -> Process:
        """A setting is named as in the environment, in lower case: `processor__workers=1`."""
        settings = {
            "kafka__topic_prefix": self.prefix,
            "debug__listen": "127.0.0.1:0",
            "monitor__listen": "127.0.0.1:0",
            **settings,
        }
        env = {f"PROVSTREAM_{key.upper()}": str(value) for key, value in settings.items()}
        command = [self.binary, *args, "--config", self.stack / f"{role}.toml"]
        return self._cleanup.enter_context(Process([str(part) for part in command], env, piped))

    def with_binary(self, binary: Path) -> "Site":
        """For a peer that takes the same config."""
        other = copy.copy(self)
        other.binary = binary
        return other

    def run(self, role: str, *args: object, **settings: object) -> str:
        return self.start(role, *args, piped=False, **settings).succeed()


@contextmanager
def new_site(args: argparse.Namespace, partitions: int = 10) -> Iterator[Site]:
    """When it ends, its processes are killed and its topics deleted."""
    with ExitStack() as cleanup:
        site = Site(args.binary, args.stack, cleanup)
        tool: list[str | Path] = [REPOSITORY / "scripts/stack", "tool", args.stack, "topics"]
        cleanup.callback(subprocess.run, [*tool, "--delete", "--topic", f"{site.prefix}.*"])
        site.run("admin", "init", "--partitions", partitions)
        yield site


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the heading."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        aligned = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(first.ljust(widths[0]), *aligned, sep="  ")
    print(flush=True)


def print_ratios(ratios: Mapping[str, float]) -> None:
    """The last line of a benchmark's output. More is better for us."""
    print(json.dumps({name: round(ratio, 3) for name, ratio in ratios.items()}))
