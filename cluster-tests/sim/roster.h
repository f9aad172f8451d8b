/* The cluster's members, and the operator who changes them: with RAFT commands through any node, by
 * wiping disks, and by bringing back the nodes that have left.
 *
 * It checks that the voters change one at a time, that a change which got OK was made, and that a
 * node which believes that it was removed, or is turned away, is right. */
#pragma once

#include "cluster-tests/sim/sim_client.h"

enum order_kind {
    ORDER_PROMOTE,
    ORDER_DEMOTE,
    ORDER_REMOVE,
    ORDER_TRANSFER,
    ORDER_KIND_COUNT,
};

struct roster *roster_create(struct run *run);
void roster_destroy(struct roster *roster);

/* For each entry that any node has committed. */
void roster_see_entry(struct roster *roster, const struct entry *entry);

/* The member of that node's name in the latest committed membership, or NULL. */
const struct member *roster_member(const struct run *run, int node);

/* Whether the voters have ever been other than all the nodes. */
bool roster_has_changed(const struct run *run);

bool roster_was_only_voter(const struct run *run, int node);

/* Whether at any time since then some node was no member, or had lost its disk and was one still.
 */
bool roster_was_incomplete_since(const struct run *run, uint64_t time_us);

/* Sends nothing, and returns NULL, if it might cost the majority along with a lost disk. */
struct operation *roster_order(struct run *run, int through, enum order_kind kind, int subject);

/* Loses the node's disk, unless the cluster could not get over that. */
void roster_wipe_if_safe(struct run *run, int node);

/* The copy is put back only if every other member has evidence of the node's later life. Without
 * that, writes may be lost. */
void roster_copy_disk(struct run *run, int node);
void roster_put_back_if_safe(struct run *run, int node);

/* Whether the node stopped, or did not start, because it was removed, or because a disk that it had
 * before is still taken for the member. roster_check() sees to it that a removal was real. */
bool roster_explains(struct run *run, int node, const struct error *error);

/* What an operator would do next: give removed nodes an empty disk, and point those that wait to
 * join at a live member. A member whose disk is lost gets help only at cluster version 1. */
void roster_tend(struct run *run);

/* Tends it every so often, or with 0 no longer. */
void roster_keep_tending(struct run *run, uint64_t interval_ms);

/* For the end of a run. */
void roster_check(struct run *run);
