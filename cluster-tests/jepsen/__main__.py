"""The command line."""

import argparse
import math
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import urlsplit

from harness.address import Address
from jepsen.levels import Level
from jepsen.network import Network, NoNetwork
from jepsen.report import render
from jepsen.run import TARGETS, Run, Settings
from jepsen.systems import NODE_NAMES
from jepsen.workloads import WORKLOADS

BUILD = Path(__file__).resolve().parents[2] / "build"


class UsageError(Exception):
    pass


def address_list(text: str) -> list[Address]:
    addresses = []
    for word in text.split(","):
        try:
            parts = urlsplit("//" + word.strip())
            if parts.hostname and parts.port and parts.netloc == word.strip():
                addresses.append(Address(parts.hostname, parts.port))
                continue
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{word!r} is not HOST:PORT")
    return addresses


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def level(text: str) -> Level:
    try:
        return Level.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error))


def password_file(path: str) -> str:
    try:
        password = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error.strerror}")
    except UnicodeError:
        raise argparse.ArgumentTypeError(f"{path} is not UTF-8")
    if not password:
        raise argparse.ArgumentTypeError(f"{path} is empty")
    return password


def program(text: str) -> Path:
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"there is no program {text}; run make")
    return Path(path).resolve()


def make_parser() -> argparse.ArgumentParser:
    tables = {"workloads": {name: each.summary for name, each in WORKLOADS.items()}}
    tables |= {f"faults of {system}": {name: each.summary for name, each in target.faults.items()}
               for system, target in TARGETS.items() if target.faults}
    parser = argparse.ArgumentParser(
        prog="jepsen", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs workloads under faults, checks each history and writes a report.\n"
                    "Exits with 0 if all are valid, 1 if one is invalid or failed, and else 2.",
        epilog="\n\n".join("\n".join([f"{title}:", *(f"  {k:18}{v}" for k, v in table.items())])
                           for title, table in tables.items()))

    def option(name: str, value: str, kind: Callable[[str], object], default: str | None,
               summary: str) -> None:
        parser.add_argument(name, metavar=value, type=kind, default=default,
                            help=summary + (" (default: %(default)s)" if default else ""))

    option("--workload", "NAME,...", str, "all", "each gets a run of its own")
    option("--faults", "NAME,...", str, "all", "or none")
    option("--nodes", "N", int, None, f"voters, from 1 to {len(NODE_NAMES)} (default: 5)")
    option("--replicas", "N", int, "0", "more nodes, which have no vote")
    option("--reads", "LEVEL", level, "linearizable", "or bounded:MS, or local")
    option("--time", "SECONDS", positive, "30", "of load in each run")
    option("--seed", "N", int, None, "picks the faults and operations (default: random)")
    option("--rate", "N", positive, "500", "operations a second, at most")
    option("--pace", "SECONDS", positive, "1.5", "how long a fault lasts on average")
    option("--out", "DIR", Path, str(BUILD / "jepsen"), "gets a folder for each run")
    option("--rankd", "PROGRAM", program, str(BUILD / "rankd"), "the server")
    option("--checker", "PROGRAM", program, str(BUILD / "rankd-check"), "the checker")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--system", choices=["rankd", "redis"], default="rankd",
                        help="redis is a primary and a replica, which lose writes")
    target.add_argument("--addresses", metavar="HOST:PORT,...", type=address_list, default=[],
                        help="use this running cluster, with no faults, on keys of the run's own")
    option("--password-file", "FILE", password_file, None, "for the cluster of --addresses")
    return parser


def pick(kind: str, text: str, choices: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if names == ["all"]:
        return list(choices)
    if not names or not set(names) <= set(choices):
        unknown = next((name for name in names if name not in choices), "")
        raise UsageError(f"there is no {kind} {unknown!r}; choose from {', '.join(choices)}")
    return names


def node_count(arguments: argparse.Namespace) -> int:
    if arguments.addresses or arguments.system == "redis":
        if arguments.nodes is not None or arguments.replicas:
            raise UsageError("--nodes and --replicas are for a rankd cluster that the run starts")
        return len(arguments.addresses) or 2
    if arguments.nodes is not None and not 1 <= arguments.nodes <= len(NODE_NAMES):
        raise UsageError(f"--nodes must be from 1 to {len(NODE_NAMES)}, not {arguments.nodes}")
    voters: int = arguments.nodes or 5
    if not 0 <= arguments.replicas <= len(NODE_NAMES) - voters:
        raise UsageError(f"beside {voters} voters, --replicas must be from 0 to "
                         f"{len(NODE_NAMES) - voters}, not {arguments.replicas}")
    return voters


def pick_workloads(arguments: argparse.Namespace) -> list[str]:
    if not arguments.reads.is_stale:
        return pick("workload", arguments.workload, WORKLOADS)
    if arguments.system == "redis":
        raise UsageError("Redis has no read levels")
    return pick(f"workload for {arguments.reads.name} reads named", arguments.workload,
                [name for name, each in WORKLOADS.items() if each.takes_stale_reads])


def prepare(arguments: argparse.Namespace) -> tuple[Settings, Network | None]:
    """Makes the network, and leaves out the faults that cannot be had, with a notice."""
    system = "existing" if arguments.addresses else arguments.system
    nodes, table = node_count(arguments), TARGETS[system].faults
    if not table and arguments.faults not in ("all", "none"):
        raise UsageError("a cluster given by --addresses gets no faults")
    if arguments.password_file and not arguments.addresses:
        raise UsageError("--password-file is for a cluster given by --addresses")
    asked = [] if arguments.faults == "none" else pick("fault", arguments.faults, table)

    notices = []
    counts = {"process": nodes, "network": nodes + arguments.replicas}
    faults = [name for name in asked if table[name].least_nodes <= counts[table[name].layer]]
    if too_big := [name for name in asked if name not in faults]:
        notices.append(f"left out for want of more nodes: {', '.join(too_big)}")
    network = None
    if networked := [name for name in faults if table[name].layer == "network"]:
        try:
            network = Network(counts["network"])
        except NoNetwork as reason:
            faults = [name for name in faults if name not in networked]
            notices.append(f"cannot make network namespaces ({reason}), so the nodes run on "
                           f"loopback without these faults: {', '.join(networked)}")
    if asked and not faults:
        raise UsageError(f"no fault is left to run: {'; '.join(notices)}")
    seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
    return Settings(system, arguments.addresses, arguments.password_file, faults, nodes,
                    arguments.replicas, arguments.reads, arguments.time, arguments.pace,
                    arguments.rate, seed, arguments.rankd, arguments.checker, notices), network


def run_workload(settings: Settings, workload: str, network: Network | None, out: Path) -> str:
    print(f"{workload}, seed {settings.seed}: ", end="", flush=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{settings.system}-{workload}-"
    run = Run(settings, workload, network, Path(tempfile.mkdtemp(prefix=name, dir=out)).resolve())
    run.execute()
    report = run.directory / "report.html"
    report.write_text(render(run), encoding="utf-8")

    calls, verdict = run.history.calls(), run.verdict
    print(f"{verdict.word} ({sum(call.outcome == 'ok' for call in calls)} of {len(calls)} "
          f"operations succeeded, under {len(run.history.episodes())} faults)")
    reasons = [verdict.reason] if verdict.history != "valid" else []
    for line in *reasons, *verdict.problems, str(report):
        print("  " + "".join(each if each.isprintable() else "?" for each in line), flush=True)
    return verdict.word


def main() -> int:
    arguments = make_parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        workloads = pick_workloads(arguments)
        settings, network = prepare(arguments)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for notice in settings.notices:
            print(f"jepsen: {notice}", file=sys.stderr)
        words = {run_workload(settings, each, network, arguments.out) for each in workloads}
    except (UsageError, OSError, KeyboardInterrupt) as error:
        print(f"jepsen: {str(error) or 'interrupted'}", file=sys.stderr)
        return 2
    return 1 if words & {"invalid", "failed"} else 2 if "undecided" in words else 0


if __name__ == "__main__":
    sys.exit(main())
