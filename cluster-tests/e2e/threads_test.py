"""Keeps every thread of a node busy at the same time, so that ThreadSanitizer can see a race."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from harness.address import Address
from harness.cluster import Cluster
from harness.credentials import write_secret
from harness.metrics import fetch, give_metrics_port, scrape
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for
from harness.writer import Writer

# Long enough for the watchdog to take Raft's loop over, even without a sanitizer.
LONG_SCRIPT = "local sum = 0 for i = 1, 2e7 do sum = sum + 1 end return sum"


def give_work_to_each_thread(node: Node) -> None:
    client = node.connect()
    key = f"large on {node.name}"
    for _ in range(3):
        members = [word for number in range(500) for word in (number, f"{number:01000}")]
        assert client.call("ZADD", key, *members) == 500
        assert client.call("DEL", key) == 1  # which the disposer frees
        assert client.call("EVAL_RO", LONG_SCRIPT, 0) == 2e7


def ask_every_page(port: Address) -> None:
    for path in "/metrics", "/readyz", "/healthz":
        assert fetch(port, path)[0] in (200, 503)


def test_a_cluster_stays_right_while_all_its_threads_work(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {
        "--cluster-secret-file": write_secret(sandbox.directory / "secret"),
        "--snapshot-log-size": "64kb", "--segment-size": "64kb", "--request-timeout": "20s"})
    ports = {node: give_metrics_port(sandbox, node) for node in cluster.nodes}
    laggard = cluster.start().follower()
    others = cluster.others(laggard)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        writers = [stack.enter_context(Writer(node.address, node.name)) for node in others]
        assert laggard.process.terminate() == 0
        work = [pool.submit(give_work_to_each_thread, node) for node in others]
        while not all(each.done() for each in work):
            for node in others:
                ask_every_page(ports[node])
        for each in work:
            each.result()

        laggard.start()
        wait_for("a snapshot to arrive",
                 lambda: "installed a snapshot" in laggard.process.output())
        for writer in writers:
            writer.wait_for_more()

    cluster.check_digests_agree()
    for writer in writers:
        writer.check(laggard.connect())
    assert all(scrape(ports[node])["rankd_snapshots_total"] > 0 for node in others)
