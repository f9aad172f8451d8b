/* The cluster version: which formats the nodes write, and what a log entry means.
 *
 * It is replicated state, and only rises. A log starts at the oldest version. A raising entry, a
 * Batch that holds nothing but a higher `version`, puts that version in force for the entries after
 * it. The leader appends one when every member supports it (replica/membership/version_gate.h).
 * docs/membership.md has the whole protocol. */
#pragma once

#include <stdint.h>

#include "proto/base/error.h"
#include "replication/entry.h"

enum {
    CLUSTER_VERSION_OLDEST = 1,
    CLUSTER_VERSION_NEWEST = 2,
};

/* What a node announces in its Hello. All zeros if there is no link to it. */
struct version_support {
    uint32_t max;    /* the highest that it agrees to */
    uint32_t newest; /* the highest that its binary knows; above `max` if it is held back */
};

/* Releases before version 2 leave out every field about versions, which then reads as 0. */
static inline uint32_t cluster_version_or_oldest(uint32_t field)
{
    return field != 0 ? field : CLUSTER_VERSION_OLDEST;
}

struct entry *cluster_version_entry(struct log_position position, uint32_t version);

/* 0 unless it is a raising entry. */
uint32_t cluster_version_raised_by(const struct entry *entry);

/* Fails if the node of that name cannot be in a cluster of that version, and says what to do. */
bool cluster_version_check(const char *name, struct version_support support, uint32_t version,
                           struct error *error);
