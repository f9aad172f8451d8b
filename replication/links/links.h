/* Links to the other members: two to each, so that Raft's own messages never wait behind forwarded
 * writes or snapshots. A link delivers in order, and loses messages only by going down.
 *
 * Either end dials whenever a link to a member is down, where address_book.h says. A connection
 * becomes the link once both ends have accepted the other's Hello. */
#pragma once

#include "replication/io/alarm.h"
#include "replication/io/host.h"
#include "replication/io/network.h"
#include "replication/links/handshake.h"

enum lane {
    LANE_RAFT,
    LANE_BULK,
    LANE_COUNT,
};

struct link_events {
    /* Returns false if the message makes no sense, which resets the link. */
    bool (*message)(struct link_events *events, int peer, const Wire__Message *message);
    void (*changed)(struct link_events *events, int peer, enum lane lane, bool up);

    /* A Hello that makes no link, but asks something of this node or says something about it. */
    void (*hello)(struct link_events *events, const Wire__Hello *hello,
                  const struct handshake *handshake);
};

struct links;

/* `founders` and `contact` are where the flags say that members are. The latter may be NULL. */
struct links *links_create(struct identity *identity, struct host *host, struct network *network,
                           struct link_events *events, const struct membership *founders,
                           const char *contact);

void links_destroy(struct links *links);

/* Dials, gives up on silent connections, and keeps quiet ones alive. */
void links_maintain(struct links *links, struct alarm *alarm);

/* With no events. The next maintenance dials again at once. */
void links_close_all(struct links *links);

/* Queues one of the kinds of Message, or drops it if the link is down. */
void links_send(struct links *links, int peer, enum lane lane, const ProtobufCMessage *body);

/* Nothing leaves before this is called. */
void links_flush(struct links *links);

peer_set links_up(const struct links *links, enum lane lane);

static inline bool links_is_up(const struct links *links, int peer, enum lane lane)
{
    return peer_set_has(links_up(links, lane), peer);
}

/* What the peer announced on its current link; zeros if there is none. Takes SELF and NO_PEER. */
struct version_support links_version_support(const struct links *links, int peer);

/* Whether the peer has dialled this node, and cannot be dialled at its address in the membership.
 */
bool links_has_wrong_address(const struct links *links, int peer);

/* Those with a link, or an attempt at one. They must keep their places. */
peer_set links_in_use(const struct links *links);

size_t links_backlog(const struct links *links, int peer, enum lane lane);

/* When part of a large message last came in, if the rest is still to come; otherwise 0. Small ones
 * do not count, since a node sends those whether it leads or not. */
uint64_t links_partly_heard_ms(const struct links *links, int peer, enum lane lane);
