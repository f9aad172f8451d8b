/* The cluster version: which formats the nodes write, and what a log entry means. */
#pragma once

enum {
    CLUSTER_VERSION_OLDEST = 1,
    CLUSTER_VERSION_NEWEST = 2,
};
