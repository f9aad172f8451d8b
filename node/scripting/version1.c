/* A command is charged for its arguments and its reply, which bound the work of most. Removals are
 * paid for by the writes that added what they remove. The rest name a price in their row, which
 * goes by counts and lengths: never by memory or by the form of a sorted set, on which replicas
 * differ. A walk that only measures is paid for before it starts, or as it goes. */
#include "node/scripting/version1.h"

#include <sys/param.h>

#include "node/commands/scan.h"
#include "node/scripting/lua/meter.h"

enum {
    ELEMENT_STEPS = 20, /* for a member, field or key that a command goes through */
    PACKED_FIELDS_PER_STEP = 4,
};

static void charge_passes(const struct key *key, uint64_t passes)
{
    if (key == NULL)
        return;
    meter_charge(key_count(key) * ELEMENT_STEPS * passes);
    meter_charge(value_type_of(key)->bulk(key).text_bytes / BYTES_EXAMINED * passes);
}

static void charge_value(const struct call *call)
{
    charge_passes(call_key(call), 1);
}

static const struct key *key_at(const struct call *call, size_t place)
{
    return database_find(call->database, call->argv[place]);
}

static size_t next_operand(const struct call *call, size_t previous)
{
    return call_next_key(call, previous != 0 ? previous : (size_t)call->command->keys.counted_at);
}

static void charge_union(const struct call *call)
{
    for (size_t at = 0; (at = next_operand(call, at)) != 0;)
        charge_passes(key_at(call, at), 1);
}

static void charge_intersection(const struct call *call)
{
    const struct key *smallest = NULL;
    uint64_t count = 0;
    for (size_t at = 0; (at = next_operand(call, at)) != 0; count++) {
        if (count == 0 || key_count(key_at(call, at)) < key_count(smallest))
            smallest = key_at(call, at);
    }
    charge_passes(smallest, count);
}

static void charge_difference(const struct call *call)
{
    for (size_t at = 0; (at = next_operand(call, at)) != 0;)
        charge_passes(key_at(call, next_operand(call, 0)), 1);
}

/* Each field that a command names is searched for from the front of a packed hash. */
static void charge_fields(const struct call *call)
{
    const struct key *key = call_key(call);
    if (key != NULL && key_type(key) == KEY_HASH && fields_are_packed(&key->fields))
        meter_charge((call->argc - 2) * key_count(key) / PACKED_FIELDS_PER_STEP);
}

/* Only the result tells how much work it was, unless a board's cap cuts that short. */
static void charge_capped_range(const struct call *call)
{
    const struct key *board = call_key(call);
    if (board != NULL && key_board(board).cap != 0)
        charge_passes(key_at(call, (size_t)call->command->keys.last), 1);
}

/* What follows the first star may be tried at every byte of the name. */
static void charge_match(void *argument, struct slice name, struct slice value)
{
    (void)value;
    const struct slice *pattern = argument;
    const char *star = memchr(pattern->data, '*', pattern->size);
    size_t tries = star != NULL ? (size_t)(pattern->data + pattern->size - star) : 1;
    meter_charge(ELEMENT_STEPS + (pattern->size + name.size * tries) / BYTES_EXAMINED);
}

/* The order of the walk does not change the sum. It passes over due keys without showing them. */
static void charge_page(const struct call *call, const struct key *key, struct page page)
{
    if (key == NULL)
        meter_charge(MIN(database_due_count(call->database), page.count) * ELEMENT_STEPS);
    scan_visit_unfiltered(call, key, page, charge_match, &page.pattern);
}

static void charge_keys(const struct call *call)
{
    charge_page(call, NULL, (struct page){0, SIZE_MAX, call->argv[1]});
}

static void charge_scan(const struct call *call)
{
    struct page page;
    if (!scan_page_of(call, &page))
        return;
    if (call->command->keys.first == 0)
        charge_page(call, NULL, page);
    else if (call_key(call) != NULL)
        charge_page(call, call_key(call), page);
}

void version1_charge_call(const struct call *call)
{
    static void (*const charges[])(const struct call *call) = {
        [PRICE_FIELDS] = charge_fields,
        [PRICE_VALUE] = charge_value,
        [PRICE_STORED_RANGE] = charge_capped_range,
        [PRICE_UNION] = charge_union,
        [PRICE_INTERSECTION] = charge_intersection,
        [PRICE_DIFFERENCE] = charge_difference,
        [PRICE_KEYS] = charge_keys,
        [PRICE_SCAN] = charge_scan,
    };
    for (size_t at = 1; at < call->argc && (call->command->flags & COMMAND_GROWS) != 0; at++)
        keyspace_charge_v1(call->database->keyspace, call->argv[at].size + V1_ELEMENT_BYTES / 2);
    if (call->command->price != PRICE_NONE)
        charges[call->command->price](call);
}

void version1_charge_result(const struct call *call)
{
    if (call->command->price == PRICE_STORED_RANGE)
        charge_value(call);
}
