"""A run as one HTML page that needs no other file, and has no scripts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from jepsen import charts
from jepsen.charts import SECOND
from jepsen.history import OUTCOMES, Call, edn
from jepsen.run import HISTORY_FILE, NODES_FOLDER, Run

OUTCOME_LEGEND = {"ok": "ok", "fail": "fail: no effect", "info": "info: unknown",
                  "shade": "a fault is in force"}
ROLE_LEGEND = {"leader": "leader", "follower": "follower", "candidate": "candidate",
               "silent": "does not answer"}


def render(run: Run) -> str:
    system = "a running cluster" if run.settings.addresses else run.settings.system
    title = f"{run.verdict.word.capitalize()}: the {run.workload_name} workload on {system}"
    return "\n".join([
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>",
        f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>",
        _verdict(run, title), _violation(run), _timelines(run), _operations(run), _settings(run),
        "</html>\n"])


def _table(head: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return (f'<div class="scroll"><table class="{style}">{line("th", head) if head else ""}'
            + "\n".join(line("td", row) for row in rows) + "</table></div>")


def _figure(heading: str, legend: dict[str, str], svg: str) -> str:
    keys = " ".join(f'<span class="legend {style}">{text}</span>' for style, text in legend.items())
    return f'<h2>{heading} {keys}</h2><div class="scroll">{svg}</div>'


def _shorten(value: object, most: int) -> str:
    """Writes a set of numbers as ranges, in which a gap stands out."""
    text = edn(value)
    if isinstance(value, set):
        firsts = sorted(n for n in value if n - 1 not in value)
        lasts = sorted(n for n in value if n + 1 not in value)
        text = "{" + ", ".join(f"{a}–{b}" if a < b else str(a) for a, b in zip(firsts, lasts)) + "}"
    if len(text) <= most:
        return text
    return f"{text[:most // 2].rpartition(' ')[0]} … {text[-most // 2:].partition(' ')[2]}"


def _describe(call: Call, most: int = 60) -> str:
    argument = "" if call.argument is None else " " + edn(call.argument)
    if call.outcome != "ok":
        return f"{call.f}{argument}: {call.error}"
    value = call.result
    if isinstance(value, list) and isinstance(call.argument, list) and value != call.argument:
        value = value[-1]  # the rest repeats the argument
    elif value == call.argument and argument:
        return call.f + argument
    return f"{call.f}{argument} → {_shorten(value, most)}"


def _verdict(run: Run, title: str) -> str:
    verdict, calls = run.verdict, run.history.calls()
    counts = Counter(call.outcome for call in calls)
    facts = [f"Of {len(calls):,} operations under {len(run.history.episodes())} faults, "
             f"{counts['ok']:,} succeeded, {counts['fail']:,} had no effect and "
             f"{counts['info']:,} have an unknown outcome."]
    if run.replicas_agree:
        facts.append("At the end all nodes had the same digest.")
    reason = "" if verdict.history == "valid" else f" ({escape(verdict.reason)})"
    problems = "".join(f"<li>{escape(problem)}</li>" for problem in verdict.problems)
    return (f'<header class="{escape(verdict.word)}"><h1>{escape(title)}</h1>'
            + (f"<ul>{problems}</ul>" if problems else "")
            + f"<p>By the model <code>{run.workload.model}</code> the history is "
              f"<b>{escape(verdict.history)}</b>{reason}.</p>"
              f"<p>{' '.join(facts)}</p></header>"
            + "".join(f'<p class="notice">Note: {escape(notice)}.</p>'
                      for notice in run.settings.notices))


def _violation(run: Run) -> str:
    calls = run.history.calls_at(run.verdict.witness)
    if not calls:
        return ""
    rows = [(", ".join(map(str, lines)), call.process, call.node, call.key,
             f"{call.start / SECOND:.4f}", f"{call.end / SECOND:.4f}", call.outcome,
             _describe(call, 400)) for call, lines in calls.items()]
    return (_figure("The operations that show it", OUTCOME_LEGEND,
                    charts.witness(list(calls), run.history.episodes(), _describe))
            + _table(["Lines", "Process", "Node", "Key", "Sent (s)", "Ended (s)", "Outcome",
                      "Operation"], rows))


def _timelines(run: Run) -> str:
    calls, episodes = run.history.calls(), run.history.episodes()
    if not calls:
        return ""
    end = max([*(call.end for call in calls), *(each.end for each in episodes)])
    return "\n".join([
        _figure("Latency", OUTCOME_LEGEND, charts.latency(calls, episodes, end)),
        _figure("Operations a second", OUTCOME_LEGEND, charts.throughput(calls, episodes, end)),
        _figure("Who led when", ROLE_LEGEND, charts.roles(run.roles.changes, episodes, end)),
        _faults(run, end) if episodes else ""])


def _faults(run: Run, end: int) -> str:
    episodes = run.history.episodes()
    rows = [(f"{each.start / SECOND:.2f}", f"{each.end / SECOND:.2f}", each.name, each.detail)
            for each in episodes]
    return (_figure("Faults", {}, charts.faults(episodes, end))
            + "<details><summary>Each fault in words</summary>"
            + _table(["From (s)", "To (s)", "Fault", "What happened"], rows) + "</details>")


def _operations(run: Run) -> str:
    calls = run.history.calls()

    def row(f: str) -> list[str]:
        counts = Counter(call.outcome for call in calls if call.f == f)
        times = sorted(call.end - call.start for call in calls
                       if call.f == f and call.outcome == "ok")
        return [f, *(f"{counts[outcome]:,}" for outcome in OUTCOMES),
                *(f"{times[round(share * (len(times) - 1))] / 1e6:,.2f}" if times else ""
                  for share in (0.5, 0.99, 1))]

    errors = Counter((call.outcome, call.error) for call in calls if call.error)
    return ("<h2>Operations</h2>"
            + _table(["Operation", *OUTCOMES, "Median of ok (ms)", "p99 (ms)", "Longest (ms)"],
                     map(row, sorted({call.f for call in calls})), "numbers")
            + ("<h2>Errors</h2>" + _table(["Count", "Outcome", "Error"], (
                (f"{count:,}", *error) for error, count in errors.most_common(20)))
               if errors else ""))


def _settings(run: Run) -> str:
    settings = run.settings
    rows = [("Workload", f"{run.workload_name}: {run.workload.summary}"),
            ("Nodes", ", ".join(run.roles.changes)),
            ("Replicas among them", settings.replicas),
            ("Reads", settings.level),
            ("Faults", ", ".join(settings.faults) or "none"),
            ("Time", f"{settings.time:g} s, at a pace of {settings.pace:g} s a fault"),
            ("Rate", f"at most {settings.rate:g} operations a second"),
            ("Seed", settings.seed),
            ("Keys", f"{run.workload.name(0)} and up"),
            ("Snapshots seen", f"{run.roles.snapshots_seen():,}")]
    logs = sorted((run.directory / NODES_FOLDER).glob("*.log"),
                  key=lambda path: int(path.name.split("-")[0]))
    files = [HISTORY_FILE, *(f"{NODES_FOLDER}/{log.name}" for log in logs)]
    links = ", ".join(f'<a href="{quote(file)}">{escape(Path(file).name)}</a>' for file in files)
    return f"<h2>The run</h2>{_table([], rows)}<p>Beside this file: {links}</p>"
