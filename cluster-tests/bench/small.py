"""Memory with many small sets, on servers that have held nothing else."""

from bench.data import scattered
from bench.lab import Lab
from bench.rows import Experiments, Goal, Row
from bench.servers import rankd_and_singles


def memory(lab: Lab) -> Row:
    sets = scattered("small", 20, keys=lab.settings.large // 100)
    servers = rankd_and_singles(lab)
    sets.fill_all(lab, servers)
    return Row(f"Resident memory at {sets.keys:,} sets of {sets.size}", "bytes a set",
               Goal(0.9, peers="single"),
               {server.name: [server.grown_bytes() / sets.keys] for server in servers})


def experiments(lab: Lab) -> Experiments:
    return {"memory-small-sets": lambda: memory(lab)}
