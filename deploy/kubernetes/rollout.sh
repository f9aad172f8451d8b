#!/bin/sh
# Replaces the pods that are older than the StatefulSet's template, and waits until all are ready.
# It evicts them, so the API server holds it to the PodDisruptionBudget: no ready pod goes while
# another is not ready. It may be interrupted and run again.
set -eu
namespace=${1:?usage: rollout.sh NAMESPACE}

get() {
    kubectl --namespace "$namespace" get "$@"
}

# The uid keeps it from evicting a pod that has been replaced since the listing.
evict() {
    kubectl create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" -f - >/dev/null <<EOF
{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "$1"},
 "deleteOptions": {"preconditions": {"uid": "$2"}}}
EOF
}

# Without it, every eviction would be granted.
get poddisruptionbudget rankd >/dev/null

set_fields='{.metadata.generation},{.status.observedGeneration},{.status.updateRevision},{.spec.replicas}'
pod_fields='{.metadata.name},{.metadata.uid},{.metadata.labels.controller-revision-hash}'
pod_fields=$pod_fields',{.status.conditions[?(@.type=="Ready")].status}'

while true; do
    fields=$(get statefulset rankd -o "jsonpath=$set_fields")
    IFS=, read -r generation observed wanted remaining <<EOF
$fields
EOF
    if [ "$generation" = "$observed" ]; then
        pods=$(get pods -l app.kubernetes.io/name=rankd -o "jsonpath={range .items[*]}$pod_fields {end}")
        for pod in $pods; do
            IFS=, read -r name uid revision ready <<EOF
$pod
EOF
            if [ "$revision" != "$wanted" ]; then
                evict "$name" "$uid" || echo "$name has to wait"
            elif [ "$ready" = True ]; then
                remaining=$((remaining - 1))
            else
                echo "$name is not ready yet"
            fi
        done
        [ "$remaining" -gt 0 ] || break
    fi
    sleep 5
done
echo "every pod is up to date and ready"
