"""Restarts actors of every kind, at random, while blackbox.py checks the node's output.

    PYTHONPATH=benches python3 .ci/restart_campaign.py --binary BINARY --stack DIR --blackbox FILE

The Python that runs it needs blackbox.py's packages. Further options go to blackbox.py.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Process, fetch_json, new_site, options, wait_for

KINDS = ["agent", "changelog", "commit", "partition", "consumer"]
SECONDS = 60


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--blackbox", type=Path, required=True)
    parser.add_argument("--restarts", type=int, default=200)
    parser.add_argument("--buffer-limit", type=int, default=5000)
    args, further = parser.parse_known_args()
    with new_site(args, partitions=4) as site, tempfile.NamedTemporaryFile("w") as config:
        admin = (args.stack / "admin.toml").read_text()
        config.write(admin.replace("[kafka]", f'[kafka]\ntopic_prefix = "{site.prefix}"'))
        config.flush()
        node = site.start("eventprocessor", "run", processor__buffer_limit=args.buffer_limit)
        url = node.url() + "debug/"
        check = [sys.executable, args.blackbox, "--config", config.name, "--rate", "3000"]
        with Process([*check, *further]) as blackbox:
            wait_for("agents", lambda: fetch_json(url + "agents"))
            before = fetch_json(url + "actors")["rebalances"]

            def restart(kind: str) -> str:
                agent = random.choice(fetch_json(url + "agents"))["path"]
                partition = agent.partition("/agent")[0]
                paths = {"agent": agent, "partition": partition, "consumer": "consumer"}
                path = paths.get(kind, f"{partition}/{kind}")
                fetch_json(f"{url}actors/{path}/restart", "POST")
                return kind

            # They are not waited for, so that some fall into each other.
            with ThreadPoolExecutor(8) as pool:
                asked = []
                for number in range(args.restarts):
                    asked.append(pool.submit(restart, KINDS[number % len(KINDS)]))
                    time.sleep(random.expovariate(args.restarts / SECONDS))
                print("restarts:", dict(Counter(each.result() for each in asked)))
            if blackbox.child.poll() is not None:
                sys.exit(f"blackbox.py ended before the last restart:\n{blackbox.output()}")
            print(blackbox.succeed(), end="")
        totals = fetch_json(url + "actors")["totals"]
        print(f"rebalances before: {before}; afterwards: {totals}")
        print(*(line for line in node.output().splitlines() if " INFO " not in line), sep="\n")
        if totals["rebalances"] != before or totals["crashes"]:
            sys.exit("a restart caused a rebalance or a crash")


if __name__ == "__main__":
    main()
