/* What replication is told when it starts on a real machine. */
#pragma once

#include "replication/applier/applier.h"
#include "replication/replica/options.h"
#include "replication/runtime/tls.h"

struct runtime_options {
    const char *directory;
    const char *name;     /* NULL: the directory's, or a default in a new one */
    const char *founders; /* "a=host:port,b=..."; NULL founds a cluster of one */
    const char *contact;  /* in their place, the peer address of a member to join through */
    bool as_replica;

    /* As the user gave it. With no peer_listen the node listens at its address in the cluster. */
    struct placement placement;
    struct tls_context *peer_tls; /* with the cluster's secret, or NULL */
    bool insecure;                /* it may listen beyond loopback without that */
    uint32_t max_cluster_version; /* 0 for the newest */
    size_t segment_size;
    struct applier_options applier;
    void (*log)(enum log_level level, const char *line); /* called from several threads */
};
