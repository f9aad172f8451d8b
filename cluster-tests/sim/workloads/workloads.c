#include "cluster-tests/sim/workloads/workloads.h"

const struct workload *const workloads[] = {
    &board_workload,
    &contest_workload,
    &hash_workload,
    &lease_workload,
    &parcel_workload,
    &queue_workload,
    &register_workload,
    &session_workload,
    &wallet_workload,
    &hoard_workload,
    NULL,
};
