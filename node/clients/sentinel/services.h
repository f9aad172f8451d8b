/* The names by which Sentinel clients find a node: "rankd" for the leader, and "rankd-ZONE" for the
 * member that the leader has picked in that zone, or for the leader while the zone has none.
 *
 * A node that has had no leader for a while may be the one that is cut off. It calls its services
 * down, which sends clients to the next node on their list. The exception is a zone that it can
 * reach all of: there is no other node there to send them to, and LOCAL reads still work. */
#pragma once

#include "replication/runtime/address.h"
#include "replication/status.h"

struct service {
    char name[2 * (NODE_NAME_MAX + 1)];
    char zone[NODE_NAME_MAX + 1]; /* empty for the leader's */
    struct member member;         /* while it is down, the last that it named */
    bool up;
};

/* All zeros is none. */
struct services {
    const char *name; /* in place of "rankd", unless it is NULL */
    size_t count;
    struct service items[1 + MEMBERS_MAX];
    uint64_t members_version;
    char leader[NODE_NAME_MAX + 1];
    uint64_t grace_end_ms; /* 0 unless the leader was lost just now */
};

struct announcer {
    void (*announce)(struct announcer *announcer, const char *channel, const char *message);
};

/* Follows the cluster, and announces what has changed as Sentinel would. It takes O(1) if nothing
 * has. Call it again by `grace_end_ms`. */
void services_update(struct services *services, const struct replication_status *status,
                     uint64_t now_ms, struct announcer *announcer);

/* Returns NULL if there is none. */
const struct service *services_find(const struct services *services, struct slice name);

/* Where clients reach it. The host is empty for a lone node that listens on every interface. */
struct address member_client_address(const struct member *member);
