#include "replication/membership.h"

#include <ctype.h>
#include <sys/param.h>

#include "proto/protobuf.h"

enum {
    MEMBERSHIP_VERSION = 1
};

#define NAME_PUNCTUATION "._-"
#define ADDRESS_PUNCTUATION "._-:[]%"

/* The rest of the field is zeroed, so that members can be compared as memory. */
static bool set_plain(char *field, size_t most, const char *text, const char *punctuation)
{
    for (const char *at = text; *at != '\0'; at++) {
        if (!isalnum((unsigned char)*at) && strchr(punctuation, *at) == NULL)
            return false;
    }
    size_t size = strlen(text);
    if (size > most)
        return false;
    memmove(field, text, size + 1);
    memset(field + size, 0, most + 1 - size);
    return true;
}

bool member_set_name(struct member *member, const char *name, struct error *error)
{
    return (name[0] != '\0' && set_plain(member->name, NODE_NAME_MAX, name, NAME_PUNCTUATION)) ||
           error_set(error, 0, "a node's name is 1 to %d letters, digits, '.', '_' or '-'",
                     NODE_NAME_MAX);
}

bool member_set_zone(struct member *member, const char *zone, struct error *error)
{
    return set_plain(member->zone, NODE_NAME_MAX, zone, NAME_PUNCTUATION) ||
           error_set(error, 0, "a zone's name is up to %d letters, digits, '.', '_' or '-'",
                     NODE_NAME_MAX);
}

bool member_set_addresses(struct member *member, const char *address, const char *client_address,
                          struct error *error)
{
    return (set_plain(member->address, ADDRESS_MAX, address, ADDRESS_PUNCTUATION) &&
            set_plain(member->client_address, ADDRESS_MAX, client_address, ADDRESS_PUNCTUATION)) ||
           error_set(error, 0, "an address of %s is not HOST:PORT", member->name);
}

const char *member_role_name(enum member_role role)
{
    static const char *const names[] = {
        [MEMBER_VOTER] = "voter",
        [MEMBER_JOINING] = "joining",
        [MEMBER_REPLICA] = "replica",
    };
    return names[role];
}

Wire__Member member_to_wire(const struct member *member)
{
    Wire__Member message = WIRE__MEMBER__INIT;
    message.id = member->id;
    message.role = member->role;
    message.name = (char *)member->name;
    message.zone = (char *)member->zone;
    message.peer_address = (char *)member->address;
    message.listens_at_peer_address = member->listens_at_address;
    message.client_address = (char *)member->client_address;
    return message;
}

bool member_from_wire(const Wire__Member *message, struct member *member, struct error *error)
{
    memset(member, 0, sizeof *member);
    if (message == NULL || message->role > MEMBER_REPLICA)
        return error_set(error, 0, "a member has no role that this rankd knows");
    member->id = message->id;
    member->role = (enum member_role)message->role;
    member->listens_at_address = message->listens_at_peer_address;
    return member_set_name(member, message->name, error) &&
           member_set_zone(member, message->zone, error) &&
           member_set_addresses(member, message->peer_address, message->client_address, error);
}

bool membership_add(struct membership *membership, const struct member *member, struct error *error)
{
    if (membership_find_name(membership, member->name) != NULL ||
        membership_find_id(membership, member->id) != NULL)
        return error_set(error, 0, "%s is there twice", member->name);
    if (membership->count == MEMBERS_MAX)
        return error_set(error, 0, "a cluster has at most %d members", MEMBERS_MAX);

    int place = membership->count++;
    for (; place > 0 && strcmp(membership->members[place - 1].name, member->name) > 0; place--)
        membership->members[place] = membership->members[place - 1];
    membership->members[place] = *member;
    return true;
}

const struct member *membership_find_name(const struct membership *membership, const char *name)
{
    for (int i = 0; i < membership->count; i++) {
        if (strcmp(membership->members[i].name, name) == 0)
            return &membership->members[i];
    }
    return NULL;
}

const struct member *membership_find_id(const struct membership *membership, uint64_t id)
{
    for (int i = 0; id != 0 && i < membership->count; i++) {
        if (membership->members[i].id == id)
            return &membership->members[i];
    }
    return NULL;
}

bool membership_has_removed(const struct membership *membership, uint64_t id)
{
    for (size_t i = 0; i < membership->removed_count; i++) {
        if (membership->removed_ids[i] == id)
            return true;
    }
    return false;
}

static void remove_member(struct membership *membership, struct member *member)
{
    uint64_t *ids = membership->removed_ids;
    membership->removed_count = MIN(membership->removed_count + 1, REMOVED_IDS_MAX);
    memmove(ids + 1, ids, (membership->removed_count - 1) * sizeof *ids);
    ids[0] = member->id;
    const struct member *end = membership->members + --membership->count;
    memmove(member, member + 1, (size_t)(end - member) * sizeof *member);
}

int membership_voter_count(const struct membership *membership)
{
    int count = 0;
    for (int i = 0; i < membership->count; i++)
        count += membership->members[i].role == MEMBER_VOTER;
    return count;
}

void membership_encode(const struct membership *membership, struct buffer *out)
{
    Wire__Member members[MEMBERS_MAX];
    Wire__Member *pointers[MEMBERS_MAX];
    for (int i = 0; i < membership->count; i++) {
        members[i] = member_to_wire(&membership->members[i]);
        pointers[i] = &members[i];
    }
    Wire__Membership message = WIRE__MEMBERSHIP__INIT;
    message.version = MEMBERSHIP_VERSION;
    message.n_members = (size_t)membership->count;
    message.members = pointers;
    message.n_removed_ids = membership->removed_count;
    message.removed_ids = (uint64_t *)membership->removed_ids;
    protobuf_append(out, &message.base);
}

bool membership_decode(struct slice bytes, struct membership *membership, struct error *error)
{
    membership_clear(membership);
    Wire__Membership *message = protobuf_parse(&wire__membership__descriptor, bytes);
    if (message == NULL)
        return error_set(error, 0, "the list of members cannot be decoded");

    bool ok = message->version == MEMBERSHIP_VERSION ||
              error_set(error, 0, "the list of members has format %u, and this rankd reads %d",
                        message->version, MEMBERSHIP_VERSION);
    for (size_t i = 0; ok && i < message->n_members; i++) {
        struct member member;
        ok = member_from_wire(message->members[i], &member, error) &&
             membership_add(membership, &member, error);
    }
    for (size_t i = 0; i < MIN(message->n_removed_ids, REMOVED_IDS_MAX); i++)
        membership->removed_ids[membership->removed_count++] = message->removed_ids[i];
    protobuf_free(message);
    return ok;
}

bool membership_decode_formed(struct slice bytes, struct membership *membership,
                              struct error *error)
{
    if (!membership_decode(bytes, membership, error))
        return false;
    for (int i = 0; i < membership->count; i++) {
        if (membership->members[i].id == 0)
            return error_set(error, 0, "the member %s has no id", membership->members[i].name);
    }
    return membership_voter_count(membership) > 0 ||
           error_set(error, 0, "the list of members has no voter");
}

static bool is_described_as(const struct member *member, const struct member *description)
{
    return member->listens_at_address == description->listens_at_address &&
           strcmp(member->zone, description->zone) == 0 &&
           strcmp(member->address, description->address) == 0 &&
           strcmp(member->client_address, description->client_address) == 0;
}

bool change_is_made(const struct change *change, const struct membership *membership,
                    uint64_t leader_id)
{
    const struct member *member = membership_find_id(membership, change->member.id);
    switch (change->kind) {
    case CHANGE_ADD:
    case CHANGE_REPLACE:
        return member != NULL;
    case CHANGE_DESCRIBE:
        return member != NULL && is_described_as(member, &change->member);
    case CHANGE_PROMOTE:
        return member != NULL && member->role == MEMBER_VOTER;
    case CHANGE_DEMOTE:
        return member != NULL && member->role == MEMBER_REPLICA;
    case CHANGE_REMOVE:
        return member == NULL;
    case CHANGE_LEAD:
        return leader_id == change->member.id;
    case CHANGE_STEP_DOWN:
        return leader_id != 0 && leader_id != change->member.id;
    }
    return false;
}

static bool add_newcomer(struct membership *membership, struct member newcomer, struct error *error)
{
    if (newcomer.role == MEMBER_VOTER)
        newcomer.role = MEMBER_JOINING;
    return membership_has_removed(membership, newcomer.id)
               ? error_set(error, 0, "%s has been removed", newcomer.name)
               : membership_add(membership, &newcomer, error);
}

bool change_make(const struct change *change, struct membership *membership, struct error *error)
{
    struct member wanted = change->member;
    if (change->kind == CHANGE_ADD)
        return add_newcomer(membership, wanted, error);
    struct member *member = (struct member *)(change->kind == CHANGE_REPLACE
                                                  ? membership_find_name(membership, wanted.name)
                                                  : membership_find_id(membership, wanted.id));
    if (member == NULL)
        return error_set(error, 0, "%s is not a member", wanted.name);

    if (change->kind == CHANGE_DESCRIBE) {
        wanted.role = member->role;
        memcpy(wanted.name, member->name, sizeof wanted.name);
        *member = wanted;
    } else if (change->kind == CHANGE_PROMOTE) {
        member->role = MEMBER_VOTER;
    } else if (change->kind == CHANGE_DEMOTE) {
        member->role = MEMBER_REPLICA;
    } else if (change->kind == CHANGE_REMOVE) {
        remove_member(membership, member);
    } else if (change->kind == CHANGE_REPLACE) {
        wanted.role = member->role;
        remove_member(membership, member);
        if (!add_newcomer(membership, wanted, error))
            return false;
    }
    return membership_voter_count(membership) > 0 ||
           error_set(error, 0, "%s is the only voter", wanted.name);
}
