"""A small agent: it reports that this process has read a file.

python3 docs/examples/agent.py agent.toml AGENT_UUID FILE
"""

import sys
import time
import tomllib
import uuid
from pathlib import Path
from typing import Any

import grpc
from confluent_kafka import Producer

sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
pb: Any = grpc.protos("events.proto")


def read_event(agent: uuid.UUID, file: Path) -> Any:
    boot_time = int(Path("/proc/stat").read_text().split("btime")[1].split()[0])
    event = pb.ProvenanceEvent(
        event_id=uuid.uuid4().bytes,
        agent_id=agent.bytes,
        boot_id=boot_time,
        agent_monotonic_time=time.clock_gettime_ns(time.CLOCK_BOOTTIME),
        timestamp=time.time_ns(),
        event_type="FileRead",
    )
    pid, status = Path("/proc/self/stat").read_text().split(" ", 1)
    start_time = int(status.rpartition(")")[2].split()[19])

    event.source.object_type = "Process"
    event.source.identity_scope = pb.UNTIL_POWER_OFF
    identify(event.source, "pid", pb.REQUIRED, 0).uint_value = int(pid)
    identify(event.source, "start_time", pb.OPTIONAL, 0).uint_value = start_time
    event.source.properties["image"].string_value = sys.executable

    event.destination.object_type = "File"
    inode = identify(event.destination, "inode", pb.OPTIONAL_NONAUTHORITATIVE, 0)
    inode.string_value = f"{file.stat().st_dev}:{file.stat().st_ino}"
    identify(event.destination, "path", pb.REQUIRED, 1).string_value = str(file.resolve())
    return event


def identify(thing: Any, name: str, behavior: int, priority: int) -> Any:
    data = thing.properties[name]
    data.identifier_behavior, data.identifier_priority = behavior, priority
    return data


def check_delivery(error: object, _record: object) -> None:
    if error:
        sys.exit(f"the event was not delivered: {error}")


def main() -> None:
    config, agent, file = Path(sys.argv[1]), uuid.UUID(sys.argv[2]), Path(sys.argv[3])
    kafka = tomllib.loads(config.read_text())["kafka"]
    producer = Producer(
        {
            "bootstrap.servers": kafka["brokers"],
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": kafka["username"],
            "sasl.password": kafka["password"],
            "ssl.ca.location": str(config.parent / kafka["ca_file"]),
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
        }
    )
    topic = kafka.get("topic_prefix", "") + "RawEvents"
    value = read_event(agent, file).SerializeToString()
    producer.produce(topic, value, key=str(agent), on_delivery=check_delivery)
    producer.flush()


if __name__ == "__main__":
    main()
