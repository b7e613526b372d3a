"""The daemon and its peers, each of which can drain a backlog and restore what it left."""

import json
import os
import re
import secrets
import subprocess
import tempfile
import time
import tomllib
import urllib.error
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from harness import REPOSITORY, Process, Site, fetch, fetch_json, wait_for

STREAMS_BUILD = REPOSITORY / "target/streams"


def start_example(site: Site, name: str, role: str, *args: object) -> Process:
    """One of the Rust programs in benches/, on the site's topics."""
    return site.with_binary(site.binary.parent / "examples" / name).start(role, *args)


def rig(site: Site, *args: object) -> Any:
    return json.loads(start_example(site, "rig", "admin", *args).succeed().splitlines()[-1])


class Drain(NamedTuple):
    events_per_second: float
    events_per_cpu_second: float
    peak_bytes: float
    changelog_bytes_per_event: float


class Restore(NamedTuple):
    seconds: float
    peak_bytes: float


@dataclass
class Backlog:
    """What `rig load` has put into RawEvents, and the digests of right outputs."""

    site: Site
    events: int
    bytes: int
    raw: str
    resolved: str

    def verify(self, digest: str, cpu_seconds: float, peak_bytes: int) -> Drain:
        output = rig(self.site, "check")
        if output["digest"] != digest:
            raise RuntimeError(f"wrong output: {output['digest']}, where {digest} is right")
        # The folders of a deleted topic have longer names, and may go at any moment.
        segments = (self.site.stack / "kafka/data").glob(f"{self.site.prefix}*hangelog-?/*.log")
        changelog = sum(file.stat().st_size for file in segments)
        return Drain(output["rate"], self.events / cpu_seconds, peak_bytes, changelog / self.events)


class Contender(Protocol):
    def drain(self, backlog: Backlog) -> Drain:
        """Makes the outputs anew, drains the backlog and verifies the result."""


class Copy:
    def drain(self, backlog: Backlog) -> Drain:
        rig(backlog.site, "reset")
        with start_example(backlog.site, "copy", "eventprocessor") as copy:
            copy.wait_for_output("done")
            cost = copy.cpu_seconds(), copy.peak_bytes()
        return backlog.verify(backlog.raw, *cost)

    def restore(self, site: Site) -> Restore:
        """Reads what the daemon has left."""
        began = time.monotonic()
        with start_example(site, "copy", "eventprocessor", "--restore") as copy:
            wait_for("the end", lambda: "done" in copy.output(), pause=0.01)
            return Restore(time.monotonic() - began, copy.peak_bytes())


class Daemon:
    def __init__(self, **settings: object) -> None:
        self.settings: dict[str, Any] = {
            f"processor__{key}": value for key, value in settings.items()
        }

    def start(self, site: Site) -> Process:
        group = site.prefix + secrets.token_hex(4)
        return site.start("eventprocessor", "run", processor__group=group, **self.settings)

    def drain(self, backlog: Backlog) -> Drain:
        rig(backlog.site, "reset")
        daemon = self.start(backlog.site)
        rig(backlog.site, "await", backlog.events)
        return backlog.verify(backlog.resolved, *stop(daemon))

    def restore(self, site: Site, identities: int) -> Restore:
        began = time.monotonic()
        daemon = self.start(site)
        url = wait_until_ready(daemon)
        seconds = time.monotonic() - began

        def restored() -> bool:
            actors = fetch_json(url + "debug/actors")["actors"]
            return sum(actor.get("identities", 0) for actor in actors) >= identities

        wait_for(f"{identities} identities", restored)
        return Restore(seconds, stop(daemon)[1])


def wait_until_ready(daemon: Process) -> str:
    url = daemon.url()

    def ready() -> bytes | None:
        try:
            return fetch(url + "readyz")
        except urllib.error.HTTPError:
            return None

    wait_for("/readyz", ready, pause=0.02)
    return url


def stop(daemon: Process) -> tuple[float, int]:
    """Has it commit and leave. Gives the CPU seconds and the peak bytes of its whole life."""
    daemon.child.terminate()
    _, status, usage = os.wait4(daemon.child.pid, 0)
    daemon.child.returncode = os.waitstatus_to_exitcode(status)
    daemon.succeed()
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


class Streams:
    """Kafka Streams in a JVM that lasts from one job to the next."""

    def __init__(self, jvm: Process, folder: Path, settings: Mapping[str, object]) -> None:
        self.jvm, self.folder, self.settings = jvm, folder, settings
        self.application, self.events_seen = "", 0

    def drain(self, backlog: Backlog) -> Drain:
        rig(backlog.site, "reset")
        self.application = backlog.site.prefix + secrets.token_hex(4)
        self.events_seen += backlog.events
        before = self.jvm.cpu_seconds()
        with self._job(backlog.site):
            rig(backlog.site, "await", backlog.events)
        cost = self.jvm.cpu_seconds() - before, self.jvm.peak_bytes()
        self._order("collect", "collected")
        resolves = self.settings["job.name"] == "resolve"
        return backlog.verify(backlog.resolved if resolves else backlog.raw, *cost)

    def restore(self, site: Site, identities: int) -> Restore:
        """Of its last drain, with no local state."""
        with self._job(site) as running:
            peak = self.jvm.peak_bytes()
        self._order("collect", "collected")
        restored, millis = map(int, re.findall(r"\d+", running))
        if restored < identities:
            raise RuntimeError(f"Kafka Streams restored {restored} of {identities} identities")
        return Restore(millis / 1000, peak)

    @contextmanager
    def _job(self, site: Site) -> Iterator[str]:
        own = {
            "application.id": self.application,
            "state.dir": self.folder / "state",
            "job.prefix": site.prefix,
        }
        settings = {**client_properties(site.stack), **own, **self.settings}
        file = self.folder / "job.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        # Starts the peak of its memory afresh.
        Path(f"/proc/{self.jvm.child.pid}/clear_refs").write_text("5")
        yield self._order(str(file), "running")
        self._order("stop", "stopped")

    def _order(self, order: str, expected: str) -> str:
        stdin, stdout = self.jvm.child.stdin, self.jvm.child.stdout
        assert stdin and stdout
        stdin.write(f"{order}\n".encode())
        stdin.flush()
        answer = bytes(stdout.readline()).decode()
        if not answer.startswith(expected):
            raise RuntimeError(f"Kafka Streams said {answer!r}:\n{self.jvm.output()[-4000:]}")
        return answer


def client_properties(stack: Path) -> dict[str, object]:
    """As admin, since Kafka Streams makes its own changelog topics."""
    kafka = tomllib.loads((stack / "admin.toml").read_text())["kafka"]
    login = f'username="{kafka["username"]}" password="{kafka["password"]}"'
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    return {
        "bootstrap.servers": kafka["brokers"],
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.jaas.config": f"{module} required {login};",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": kafka["ca_file"],
    }


def build_streams() -> None:
    subprocess.run(["mvn", "-q", "-B", "-f", REPOSITORY / "benches/streams", "compile"], check=True)


@contextmanager
def start_streams(
    java: Sequence[str], heap_mib: int, settings: Mapping[str, object]
) -> Iterator[Streams]:
    """`java` is the command with its options. `settings` go over those in Main.java."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        command = [
            *java,
            f"-Xms{heap_mib}m",
            f"-Xmx{heap_mib}m",
            "-XX:+ExitOnOutOfMemoryError",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", f"{STREAMS_BUILD}/classes:{STREAMS_BUILD}/dependency/*"),
            "provstream.streams.Main",
        ]
        yield Streams(cleanup.enter_context(Process(command, piped=True)), folder, settings)
