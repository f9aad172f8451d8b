#include "node/commands/growth.h"

#include <sys/param.h>

void growth_refuse(struct call *call)
{
    call->declined = true;
    reply_error(call->reply, OUT_OF_MEMORY_TEXT);
}

void growth_charge(struct keyspace *keyspace, uint64_t bytes)
{
    keyspace->charged_bytes += bytes;
}

bool growth_admit(struct call *call, uint64_t bytes)
{
    struct keyspace *keyspace = call->database->keyspace;
    uint64_t ceiling = keyspace->memory_stamp.charge_ceiling;
    if (ceiling != 0 && bytes > 0 && keyspace->charged_bytes + bytes >= ceiling) {
        growth_refuse(call);
        return false;
    }
    growth_charge(keyspace, bytes);
    return true;
}

/* A large old value is not measured to its end only to find that it covers the new one. */
bool growth_admit_value(struct call *call, uint64_t bytes, const struct key *old)
{
    if (key_count(old) * GROWTH_ELEMENT_BYTES >= bytes)
        return true;
    uint64_t freed_bytes = old != NULL ? growth_of_copy(old) : 0;
    return growth_admit(call, bytes - MIN(bytes, freed_bytes));
}

uint64_t growth_of_copy(const struct key *key)
{
    return key_count(key) * GROWTH_ELEMENT_BYTES + value_type_of(key)->text_bytes(key);
}
