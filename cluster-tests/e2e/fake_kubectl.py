"""Stands in for kubectl and its cluster, as far as deploy/kubernetes/rollout.sh uses them.

The state is in the file $CLUSTER. Time passes with each listing of the pods. Evictions follow the
API server's rule: one may not leave fewer ready pods than the disruption budget wants.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any


def render(template: str, fields: dict[str, object]) -> str:
    return re.sub(r"\{([^}]*)\}", lambda match: str(fields[match[1]]), template)


def list_pods(cluster: dict[str, Any], template: str) -> None:
    cluster["time"] += 1
    for name, pod in cluster["pods"].items():
        print(render(template.removeprefix("{range .items[*]}").removesuffix("{end}"), {
            ".metadata.name": name,
            ".metadata.uid": name + pod["revision"],
            ".metadata.labels.controller-revision-hash": pod["revision"],
            '.status.conditions[?(@.type=="Ready")].status': pod["ready_at"] <= cluster["time"],
        }), end="")


def evict(cluster: dict[str, Any], name: str) -> None:
    pod = cluster["pods"][name]
    assert json.load(sys.stdin)["deleteOptions"]["preconditions"]["uid"] == name + pod["revision"]
    others_down = sum(other["ready_at"] > cluster["time"]
                      for other in cluster["pods"].values() if other is not pod)
    if others_down >= cluster["max_unavailable"]:
        sys.exit("Cannot evict pod as it would violate the pod's disruption budget.")
    cluster["evictions"].append({"name": name, "others_down": others_down})
    pod.update(revision="new", ready_at=max(cluster["time"] + 2, pod["machine_back_at"]))


def main() -> None:
    path = Path(os.environ["CLUSTER"])
    cluster = json.loads(path.read_text())
    match sys.argv[1:]:
        case ["--namespace", _, "get", "poddisruptionbudget", "rankd"]:
            sys.exit(None if cluster["max_unavailable"] else "not found")
        case ["--namespace", _, "get", "statefulset", "rankd", "-o", output]:
            print(render(output.removeprefix("jsonpath="), {
                ".metadata.generation": 2, ".status.observedGeneration": 2,
                ".status.updateRevision": "new", ".spec.replicas": len(cluster["pods"])}))
        case ["--namespace", _, "get", "pods", "-l", _, "-o", output]:
            list_pods(cluster, output.removeprefix("jsonpath="))
        case ["create", "--raw", url, "-f", "-"] if url.endswith("/eviction"):
            evict(cluster, url.split("/")[-2])
        case other:
            sys.exit(f"unexpected arguments: {other}")
    path.write_text(json.dumps(cluster))


if __name__ == "__main__":
    main()
