/* What the families of sorted-set commands share. */
#pragma once

#include "node/commands/command.h"

/* Finds the call's first key, or NULL if it is absent. If it holds another type, replies with the
 * error and returns false. */
static inline bool call_zset_key(struct call *call, struct key **key)
{
    *key = call_key(call);
    if (*key == NULL || key_type(*key) == KEY_SORTED_SET)
        return true;
    reply_error(call->reply, "WRONGTYPE Operation against a key holding the wrong kind of value");
    return false;
}

/* The same for reading, where an absent key is an empty set. Returns NULL after an error. */
static inline const struct zset *call_zset(struct call *call)
{
    static const struct zset empty;
    struct key *key;
    if (!call_zset_key(call, &key))
        return NULL;
    return key != NULL ? &key->zset : &empty;
}
