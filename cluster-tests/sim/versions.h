/* The cluster version, and the operator who upgrades nodes and rolls them back. A node with
 * --max-cluster-version 1 plays an older release. It checks that:
 *
 *  - a leader raises the version only while it has a connection from a process of each member that
 *    supports the new one;
 *  - every node has the same version at an index, whether it got there by the log or by a snapshot;
 *  - no node gets an entry or a snapshot to apply that it does not support;
 *  - once any node has acted on a rise, no later write is applied at the older version. */
#pragma once

#include "cluster-tests/sim/operation.h"

struct versions *versions_create(void);
void versions_destroy(struct versions *versions);

/* For the node's next start. */
void versions_install(struct run *run, int node, uint32_t max_version);

/* Whether the node runs with less than the newest version, or will when it is started. */
bool versions_is_held_back(const struct run *run, int node);

/* As far as any node has committed. */
uint32_t versions_current(const struct run *run);

/* What the tap sees of each node. A start comes before the process does anything. */
void versions_see_start(struct run *run, int node);
void versions_see_id(struct run *run, int node, uint64_t node_id);
void versions_see_log(struct run *run, int node, const char *line);
void versions_see_mail(struct run *run, int node, const struct mail *mail);
void versions_see_proposal(struct run *run, int node, const struct committed *committed);
void versions_see_status(struct run *run, int node);

/* Whether the node stopped, or did not start, because it is held back in a cluster that has risen.
 * It is then upgraded. */
bool versions_explain(struct run *run, int node, const struct error *error);

/* A write has been applied, for the first time, at that version. */
void versions_check_write(const struct run *run, const struct operation *write, uint32_t version);

/* An operation has been told that its command needs a higher version. */
void versions_check_refusal(struct run *run, const struct operation *operation);

/* Whether any node has acted on a rise, which it may learn of before its applier does. */
bool versions_have_risen(const struct run *run);
