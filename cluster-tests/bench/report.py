"""The results as Markdown and as JSON."""

import json
import math
from collections.abc import Iterable, Mapping

from bench.rows import Row
from bench.servers import RANKD, RELEASED

Results = Mapping[str, Mapping[str, Row]]  # by suite, then by name


def number(value: float) -> str:
    """With three significant digits."""
    if value >= 999_500:
        return f"{value / 1e6:.3g}M"
    if value >= 9_995:
        return f"{value / 1e3:.3g}k"
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def _amount(value: float, unit: str) -> str:
    return f"{number(value)} {unit}".strip().replace(" /", "/")


def goal_text(row: Row) -> str:
    goal = row.goal
    bound = f"{goal.bound:.2g}x {goal.peers}" if goal.peers else _amount(goal.bound, row.unit)
    return f"{'≥' if goal.at_least else '≤'} {bound}"


def _cells(row: Row) -> dict[str, str]:
    medians = row.medians
    cells = {"Work": row.title, RANKD: _amount(medians[RANKD], row.unit)}
    if RELEASED in medians:
        cells["Released"] = _amount(medians[RELEASED], row.unit)
        cells["Times better"] = "-" if math.isnan(row.over_released) else f"{row.over_released:.2f}"
    if row.best_peer:
        cells["Best peer"] = f"{_amount(medians[row.best_peer], row.unit)} ({row.best_peer})"
        cells["Ratio"] = f"{row.over_best_peer:.2f}x"
    if row.is_judged:
        cells |= {"Goal": goal_text(row), "Met": "yes" if row.met else "**no**"}
    for column, other in (RELEASED, RELEASED), ("peer", row.best_peer):
        if other and other in row.cpu_us:
            cells[f"CPU us, rankd / {column}"] = " / ".join(
                number(row.cpu_us[system]) for system in (RANKD, other))
    if row.note:
        cells["Note"] = row.note
    return cells


def line(row: Row) -> str:
    return "; ".join(f"{column}: {text}" for column, text in list(_cells(row).items())[1:])


def _table(rows: Iterable[Row]) -> str:
    cells = [_cells(row) for row in rows]
    columns = list(dict.fromkeys(c for row in sorted(cells, key=len, reverse=True) for c in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in cells)]
    return "\n".join(f"| {' | '.join(each)} |" for each in lines)


def markdown(setup: Mapping[str, object], results: Results, failures: Mapping[str, str]) -> str:
    parts = ["\n".join(f"- {name}: {value}" for name, value in setup.items())]
    parts += [f"## {suite}\n\n{_table(rows.values())}" for suite, rows in results.items() if rows]
    if failures:
        parts += ["## FAILED", "\n".join(f"- {name}: {why}" for name, why in failures.items())]
    return "\n\n".join(parts) + "\n"


def _or_null(value: float) -> float | None:
    return None if math.isnan(value) else value


def as_json(setup: Mapping[str, object], results: Results, failures: Mapping[str, str]) -> str:
    rows = {name: {"suite": suite, "title": row.title, "unit": row.unit, "goal": goal_text(row),
                   "reached": _or_null(row.reached), "met": row.met if row.is_judged else None,
                   "over_released": _or_null(row.over_released),
                   "medians": row.medians, "samples": row.samples, "cpu_us": row.cpu_us,
                   "note": row.note}
            for suite, own in results.items() for name, row in own.items()}
    return json.dumps({"setup": setup, "rows": rows, "failures": failures}, indent=1) + "\n"
