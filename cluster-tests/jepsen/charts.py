"""A report's pictures, as inline SVG. Colours come from the report's style sheet, by class."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

from jepsen.history import OUTCOMES, Call, Episode
from jepsen.roles import Sighting

WIDTH, LEFT, RIGHT = 1060, 110, 1045
ROW = 22
SECOND = 1e9


def _ticks(start: float, end: float, most: int) -> list[float]:
    """Round numbers in that range."""
    unit = 10 ** math.floor(math.log10((end - start) / most))
    step = next(unit * n for n in (1, 2, 5, 10) if (end - start) / (unit * n) <= most)
    return [n * step for n in range(math.ceil(start / step), math.floor(end / step) + 1)]


class Chart:
    """A drawing with time, in nanoseconds, from left to right."""

    def __init__(self, start: float, end: float, height: int) -> None:
        self.height = height
        self._start, self._end = start, max(end, start + 1000)
        self._parts: list[str] = []

    def x(self, time: float) -> float:
        share = (time - self._start) / (self._end - self._start)
        return LEFT + (RIGHT - LEFT) * min(max(share, 0), 1)

    def text(self, x: float, y: float, style: str, text: str) -> None:
        self._parts.append(f'<text x="{x:.1f}" y="{y:.1f}" class="{style}">{escape(text)}</text>')

    def path(self, style: str, steps: Iterable[str]) -> None:
        self._parts.append(f'<path class="{style}" d="{"".join(steps)}"/>')

    def box(self, start: float, end: float, y: float, height: float, style: str, tip: str) -> None:
        width = max(self.x(end) - self.x(start), 1.5)
        self._parts.append(f'<rect x="{self.x(start):.1f}" y="{y}" width="{width:.1f}" '
                           f'height="{height}" class="{style}"><title>{escape(tip)}</title></rect>')

    def bar(self, row: int, start: float, end: float, style: str, tip: str, label: str) -> bool:
        """Returns whether the label fitted inside."""
        self.box(start, end, row * ROW + 3, ROW - 6, style, tip)
        if fits := self.x(end) - self.x(start) > 7 * len(label) + 4:
            self.text(self.x(start) + 3, (row + 0.5) * ROW, "inside", label)
        return fits

    def name_row(self, row: int, name: str) -> None:
        self.text(LEFT - 8, (row + 0.5) * ROW, "left", name if len(name) < 17 else "…" + name[-15:])

    def level(self, y: float, label: str) -> None:
        self.path("grid", [f"M{LEFT} {y:.1f}H{RIGHT}"])
        self.text(LEFT - 8, y, "left", label)

    def shade(self, episodes: Iterable[Episode]) -> None:
        for each in episodes:
            if each.start < self._end and each.end > self._start:
                self.box(each.start, each.end, 0, self.height, "shade",
                         f"{each.name}: {each.detail}")

    def svg(self, title: str) -> str:
        for tick in _ticks(self._start / SECOND, self._end / SECOND, 12):
            self.path("axis", [f"M{self.x(tick * SECOND):.1f} {self.height}v4"])
            self.text(self.x(tick * SECOND), self.height + 14, "below", f"{tick:.9g} s")
        self.path("axis", [f"M{LEFT} {self.height}H{RIGHT}"])
        return (f'<svg viewBox="0 -8 {WIDTH} {self.height + 32}" role="img" '
                f'aria-label="{escape(title)}">{"".join(self._parts)}</svg>')


def faults(episodes: Sequence[Episode], end: int) -> str:
    names = sorted({each.name for each in episodes})
    chart = Chart(0, end, ROW * len(names))
    for row, name in enumerate(names):
        chart.path("grid", [f"M{LEFT} {(row + 0.5) * ROW}H{RIGHT}"])
        chart.name_row(row, name)
    for each in episodes:
        chart.bar(names.index(each.name), each.start, each.end, "fault", each.detail, each.detail)
    return chart.svg("Faults over time")


def roles(changes: Mapping[str, Sequence[Sighting]], episodes: Sequence[Episode], end: int) -> str:
    chart = Chart(0, end, ROW * len(changes))
    chart.shade(episodes)
    for row, (node, sightings) in enumerate(changes.items()):
        chart.name_row(row, node)
        spells = [next(group) for _, group in itertools.groupby(
            sightings, lambda each: (each.status.role, each.status.term))]
        for (start, status), until in zip(spells, [*(each.time for each in spells[1:]), end]):
            term = f"term {status.term}" if status.term else ""
            style = status.role if status.role in ("leader", "candidate", "silent") else "follower"
            chart.bar(row, start, until, style, f"{status.role} {term}",
                      term if style == "leader" else "")
    return chart.svg("The role of each node over time")


def latency(calls: Sequence[Call], episodes: Sequence[Episode], end: int) -> str:
    chart = Chart(0, end, 220)
    chart.shade(episodes)
    levels = ["0.01 ms", "0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"]

    def y(nanoseconds: float) -> float:
        decades = min(math.log10(max(nanoseconds / 1e4, 1)), len(levels) - 1)
        return chart.height * (1 - decades / (len(levels) - 1))

    for decade, label in enumerate(levels):
        chart.level(y(1e4 * 10**decade), label)
    for outcome in OUTCOMES:
        # One dot for each pixel, so that the size of a report has a bound.
        dots = {(round(chart.x(call.start)), round(y(call.end - call.start)))
                for call in calls if call.outcome == outcome}
        chart.path(f"dots {outcome}", (f"M{left} {top}h0" for left, top in sorted(dots)))
    return chart.svg("The latency of each operation over time")


def throughput(calls: Sequence[Call], episodes: Sequence[Episode], end: int) -> str:
    chart = Chart(0, end, 150)
    chart.shade(episodes)
    step = max(end / 200, SECOND / 5)
    counts = Counter((call.outcome, int(call.end / step)) for call in calls)
    highest = 1.05 * max(counts.values()) * SECOND / step
    for rate in _ticks(0, highest, 5):
        chart.level(chart.height * (1 - rate / highest), f"{rate:,g}")
    for outcome in sorted({call.outcome for call in calls}):
        chart.path(f"line {outcome}", (
            f"{'L' if n else 'M'}{chart.x((n + 0.5) * step):.1f} "
            f"{chart.height * (1 - counts[outcome, n] * SECOND / step / highest):.1f}"
            for n in range(int(end / step))))
    return chart.svg("Operations a second over time")


def witness(calls: Sequence[Call], episodes: Sequence[Episode],
            describe: Callable[[Call], str]) -> str:
    start = min(call.start for call in calls)
    end = max(call.end for call in calls)
    chart = Chart(start - (end - start) * 0.03, end + (end - start) * 0.03, ROW * len(calls))
    chart.shade(episodes)
    for row, call in enumerate(calls):
        chart.name_row(row, f"node {call.node}")
        label = describe(call)
        if chart.bar(row, call.start, call.end, call.outcome, label, label):
            continue
        left, right = chart.x(call.start), chart.x(call.end)
        if RIGHT - right > left - LEFT:
            chart.text(right + 7, (row + 0.5) * ROW, "after", label)
        else:
            chart.text(left - 6, (row + 0.5) * ROW, "before", label)
    return chart.svg("The operations that show the violation, over time")
