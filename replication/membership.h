/* Who is in the cluster, as a membership entry of the log says it, and the changes to that. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"
#include "proto/log.pb-c.h"

enum {
    MEMBERS_MAX = 32,
    REMOVED_IDS_MAX = 16,
    NODE_NAME_MAX = 64, /* and a zone's */
    ADDRESS_MAX = 263,
};

/* The values are stored, and sent to peers. */
enum member_role {
    MEMBER_VOTER = 0,
    MEMBER_JOINING = 1, /* gets its vote once it has caught up */
    MEMBER_REPLICA = 2,
};

/* The texts come from flags and from peers, and go to logs, so only plain ones are accepted. */
struct member {
    uint64_t id; /* 0 for a founder that has not been heard from */
    enum member_role role;
    bool listens_at_address; /* so the address moves when the node listens elsewhere */
    char name[NODE_NAME_MAX + 1];
    char zone[NODE_NAME_MAX + 1];
    char address[ADDRESS_MAX + 1]; /* for peers; empty for a lone node that does not listen */
    char client_address[ADDRESS_MAX + 1];
};

bool member_set_name(struct member *member, const char *name, struct error *error);
bool member_set_zone(struct member *member, const char *zone, struct error *error);
bool member_set_addresses(struct member *member, const char *address, const char *client_address,
                          struct error *error);

const char *member_role_name(enum member_role role);

/* The message borrows from the member. */
Wire__Member member_to_wire(const struct member *member);
bool member_from_wire(const Wire__Member *message, struct member *member, struct error *error);

struct membership {
    int count;
    struct member members[MEMBERS_MAX]; /* in order of name */

    /* The last few that were removed, so that an application which was held up on the way cannot
     * bring one back. */
    size_t removed_count;
    uint64_t removed_ids[REMOVED_IDS_MAX];
};

static inline void membership_clear(struct membership *membership)
{
    membership->count = 0;
    membership->removed_count = 0;
}

bool membership_has_removed(const struct membership *membership, uint64_t id);

bool membership_add(struct membership *membership, const struct member *member,
                    struct error *error);

/* These return NULL if there is no such member. */
const struct member *membership_find_name(const struct membership *membership, const char *name);
const struct member *membership_find_id(const struct membership *membership, uint64_t id);

int membership_voter_count(const struct membership *membership);

void membership_encode(const struct membership *membership, struct buffer *out);
bool membership_decode(struct slice bytes, struct membership *membership, struct error *error);

/* The same, for one that is or was in force: it has a voter, and every member has an id. */
bool membership_decode_formed(struct slice bytes, struct membership *membership,
                              struct error *error);

/* A change names the state that it wants, so asking for it twice does no harm. The values are sent
 * to peers. */
enum change_kind {
    CHANGE_ADD = 0,
    CHANGE_DESCRIBE = 1, /* its zone and addresses */
    CHANGE_PROMOTE = 2,
    CHANGE_DEMOTE = 3,
    CHANGE_REMOVE = 4,

    /* These two are about who leads, and leave the membership as it is. */
    CHANGE_LEAD = 5,
    CHANGE_STEP_DOWN = 6,

    /* It takes the place of the member that has its name. From cluster version 2 on. */
    CHANGE_REPLACE = 7,
};

struct change {
    enum change_kind kind;
    struct member member;
};

enum change_outcome {
    CHANGE_MADE,
    CHANGE_REFUSED,
    CHANGE_PUT_OFF, /* the time ran out; it did not and never will take effect */
    CHANGE_UNKNOWN,
};

/* `leader_id` is 0 if there is no leader. */
bool change_is_made(const struct change *change, const struct membership *membership,
                    uint64_t leader_id);

/* For a change that has not been made. Fails, with the reason, if it cannot be. */
bool change_make(const struct change *change, struct membership *membership, struct error *error);
