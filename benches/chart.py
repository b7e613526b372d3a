"""Draws docs/images/performance.svg from the last run of `scripts/bench streams`."""

import json
from collections.abc import Iterator, Mapping

from daemon import OURS, RESULTS
from harness import REPOSITORY

CHART = REPOSITORY / "docs/images/performance.svg"
PANELS = [
    ("Thousand events per CPU-second", "events_per_cpu_second", 1e3),
    ("Thousand events per second", "events_per_second", 1e3),
    ("Peak memory, MB (less is better)", "peak_bytes", 1e6),
]
NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR, TOP, ROW = 160, 240, 180, 40, 28


def shapes(results: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    for row, name in enumerate(results):
        y = TOP + row * ROW + 15
        yield f'<text x="{NAMES_WIDTH - 10}" y="{y}" text-anchor="end">{name}</text>'
    for column, (title, key, unit) in enumerate(PANELS):
        x = NAMES_WIDTH + column * PANEL_WIDTH
        yield f'<text x="{x}" y="26" font-weight="bold" font-size="12">{title}</text>'
        highest = max(figures[key] for figures in results.values())
        for row, (name, figures) in enumerate(results.items()):
            y, width = TOP + row * ROW, round(LONGEST_BAR * figures[key] / highest)
            colour = "#0969da" if name == OURS else "#afb8c1"
            yield f'<rect x="{x}" y="{y}" width="{width}" height="20" fill="{colour}"/>'
            yield f'<text x="{x + width + 6}" y="{y + 15}">{figures[key] / unit:,.0f}</text>'


def main() -> None:
    results = json.loads(RESULTS.read_text())
    width, height = NAMES_WIDTH + len(PANELS) * PANEL_WIDTH, TOP + len(results) * ROW + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"',
        '  role="img" font-family="sans-serif" font-size="13" fill="#1f2328">',
        "<title>Draining a backlog: provstream beside Kafka Streams and a bare copy</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        *shapes(results),
        "</svg>\n",
    ]
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
