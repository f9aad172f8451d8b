"""Full load and long commands for minutes on end, which must not look like a dead leader."""

import dataclasses
import time

from bench.data import scattered
from bench.lab import CLIENTS, PIPELINE, Failure, Lab, Load
from bench.rows import Experiments, Goal, Row
from bench.servers import RANKD, Rankd, call
from harness.cluster import Cluster

UNIONS = 20


def soak(lab: Lab) -> Row:
    rankd = Rankd(Cluster(lab.sandbox))
    board = scattered("board", lab.settings.members)
    other = dataclasses.replace(board, name="other", prefix="no:")
    board.fill(lab, rankd)
    other.fill(lab, rankd)
    load = Load([f"ZINCRBY board {board.score} {board.member}", f"ZREVRANK board {board.member}"],
                CLIENTS, PIPELINE // 2, seconds=2 * lab.settings.soak_s + 600)

    address, first_term = rankd.address, rankd.term()
    try:
        with lab.sending(address, load) as background:
            start = time.monotonic()
            for union in range(1, UNIONS + 1):
                time.sleep(max(0, start + lab.settings.soak_s * union / UNIONS - time.monotonic()))
                size = call(address, "ZUNIONSTORE", "union", 2, board.name, other.name)
    except Failure as failure:
        raise Failure(f"{failure}; {rankd.term() - first_term} elections") from None
    outcome = background.outcome
    return Row(f"Elections in {outcome.seconds:.0f} s of full load, with unions of {size:,}", "",
               Goal(0), {RANKD: [rankd.term() - first_term]},
               note=f"{outcome.replies / outcome.seconds:,.0f} commands a second, "
                    f"longest wait {outcome.longest_ms:.0f} ms")


def experiments(lab: Lab) -> Experiments:
    return {"elections": lambda: soak(lab)}
