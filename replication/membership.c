#include "replication/membership.h"

#include <ctype.h>
#include <stdio.h>

#include "proto/log.pb-c.h"
#include "proto/protobuf.h"

enum {
    MEMBERSHIP_VERSION = 1
};

static bool is_plain(const char *text, const char *punctuation)
{
    for (; *text != '\0'; text++) {
        if (!isalnum((unsigned char)*text) && strchr(punctuation, *text) == NULL)
            return false;
    }
    return true;
}

bool member_name_check(const char *name, struct error *error)
{
    if (name[0] == '\0' || strlen(name) > NODE_NAME_MAX || !is_plain(name, "._-"))
        return error_set(error, 0, "a node's name is 1 to %d letters, digits, '.', '_' or '-'",
                         NODE_NAME_MAX);
    return true;
}

bool membership_add(struct membership *membership, uint64_t id, const char *name,
                    const char *address, bool voter, struct error *error)
{
    if (!member_name_check(name, error))
        return false;
    if (strlen(address) > PEER_ADDRESS_MAX || !is_plain(address, "._-:[]%"))
        return error_set(error, 0, "the address of %s is not HOST:PORT", name);
    if (membership_find_name(membership, name) != NO_PEER ||
        membership_find_id(membership, id) != NO_PEER)
        return error_set(error, 0, "%s is there twice", name);
    if (membership->count == MEMBERS_MAX)
        return error_set(error, 0, "a cluster has at most %d members", MEMBERS_MAX);

    int place = membership->count++;
    for (; place > 0 && strcmp(membership->members[place - 1].name, name) > 0; place--)
        membership->members[place] = membership->members[place - 1];
    struct member *member = &membership->members[place];
    *member = (struct member){.id = id, .voter = voter};
    (void)snprintf(member->name, sizeof member->name, "%s", name);
    (void)snprintf(member->address, sizeof member->address, "%s", address);
    return true;
}

int membership_find_name(const struct membership *membership, const char *name)
{
    for (int peer = 0; peer < membership->count; peer++) {
        if (strcmp(membership->members[peer].name, name) == 0)
            return peer;
    }
    return NO_PEER;
}

int membership_find_id(const struct membership *membership, uint64_t id)
{
    for (int peer = 0; id != 0 && peer < membership->count; peer++) {
        if (membership->members[peer].id == id)
            return peer;
    }
    return NO_PEER;
}

peer_set membership_voters(const struct membership *membership)
{
    peer_set voters = 0;
    for (int peer = 0; peer < membership->count; peer++)
        voters = peer_set_with(voters, peer, membership->members[peer].voter);
    return voters;
}

void membership_encode(const struct membership *membership, struct buffer *out)
{
    Wire__Member members[MEMBERS_MAX];
    Wire__Member *pointers[MEMBERS_MAX];
    for (int peer = 0; peer < membership->count; peer++) {
        const struct member *member = &membership->members[peer];
        wire__member__init(&members[peer]);
        members[peer].id = member->id;
        members[peer].name = (char *)member->name;
        members[peer].peer_address = (char *)member->address;
        members[peer].voter = member->voter;
        pointers[peer] = &members[peer];
    }
    Wire__Membership message = WIRE__MEMBERSHIP__INIT;
    message.version = MEMBERSHIP_VERSION;
    message.n_members = (size_t)membership->count;
    message.members = pointers;
    protobuf_append(out, &message.base);
}

bool membership_decode(struct slice bytes, struct membership *membership, struct error *error)
{
    Wire__Membership *message = protobuf_parse(&wire__membership__descriptor, bytes);
    if (message == NULL)
        return error_set(error, 0, "the list of members cannot be decoded");

    bool ok = true;
    if (message->version != MEMBERSHIP_VERSION)
        ok = error_set(error, 0, "the list of members has format %u, and this rankd reads %d",
                       message->version, MEMBERSHIP_VERSION);
    membership->count = 0;
    for (size_t i = 0; ok && i < message->n_members; i++) {
        const Wire__Member *member = message->members[i];
        ok = membership_add(membership, member->id, member->name, member->peer_address,
                            member->voter, error);
    }
    protobuf_free(message);
    return ok;
}
