/* Where the ordinary handler gives the same everywhere, as for an absent key, it is left to that.
 */
#include "node/commands/script_listings.h"

#include <stdlib.h>
#include <sys/param.h>

#include "node/commands/glob.h"
#include "node/commands/scan.h"
#include "node/commands/zset_access.h"

/* A field and its value, or a key and the name of its type. */
struct item {
    struct slice name;
    struct slice value;
};

struct items {
    struct slice pattern; /* that names must match */
    struct item *list;
    size_t count;
};

static void add_item(void *argument, struct slice name, struct slice value)
{
    struct items *items = argument;
    if (glob_matches(items->pattern, name))
        items->list[items->count++] = (struct item){name, value};
}

static void add_key(void *argument, const struct key *key)
{
    add_item(argument, key_name(key), slice_of(key_type_name(key)));
}

static int by_name(const void *first, const void *second)
{
    struct slice a = ((const struct item *)first)->name, b = ((const struct item *)second)->name;
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* The fields of the hash, or with NULL the keys. The caller frees the list. */
static struct items gather(const struct call *call, const struct key *hash, struct slice pattern)
{
    size_t most = hash != NULL ? fields_count(&hash->fields) : database_size(call->database);
    struct items items = {pattern, must_malloc((most + 1) * sizeof *items.list), 0};
    if (hash != NULL)
        fields_visit(&hash->fields, add_item, &items);
    else
        database_scan(call->database, 0, SIZE_MAX, add_key, &items);
    qsort(items.list, items.count, sizeof *items.list, by_name);
    return items;
}

static void reply_items(struct reply *reply, struct items items, bool names, bool values)
{
    if (names && values)
        reply_map(reply, items.count);
    else
        reply_array(reply, items.count);
    for (size_t i = 0; i < items.count; i++) {
        if (names)
            reply_bulk(reply, items.list[i].name);
        if (values)
            reply_bulk(reply, items.list[i].value);
    }
    free(items.list);
}

void run_ordered_keys(struct call *call)
{
    reply_items(call->reply, gather(call, NULL, call->argv[1]), true, false);
}

void run_ordered_scan(struct call *call)
{
    struct scan scan;
    if (!scan_begin(&scan, call, SCAN_TYPE))
        return;
    struct items keys = gather(call, NULL, scan.pattern);
    for (size_t i = 0; i < keys.count; i++) {
        if (!scan.has_type || argument_is(scan.type, keys.list[i].value.data))
            scan_add(&scan, keys.list[i].name);
    }
    free(keys.list);
    scan_end(&scan, 0);
}

/* Returns NULL if it has answered the call. */
static const struct key *key_to_order(struct call *call, enum key_type type)
{
    const struct key *key = call_key(call);
    if (key != NULL && key_type(key) == type &&
        (type != KEY_HASH || !fields_are_packed(&key->fields)))
        return key;
    call->command->run(call);
    return NULL;
}

void run_ordered_zscan(struct call *call)
{
    const struct key *key = key_to_order(call, KEY_SORTED_SET);
    struct scan scan;
    if (key == NULL || !scan_begin(&scan, call, SCAN_NOSCORES))
        return;
    struct zset_cursor cursor = walk_all(&key->zset);
    for (struct zset_entry entry; zset_next(&cursor, &entry);)
        scan_visit_member(&scan, &entry);
    scan_end(&scan, 0);
}

void run_ordered_hscan(struct call *call)
{
    const struct key *hash = key_to_order(call, KEY_HASH);
    struct scan scan;
    if (hash == NULL || !scan_begin(&scan, call, SCAN_NOVALUES))
        return;
    struct items fields = gather(call, hash, scan.pattern);
    for (size_t i = 0; i < fields.count; i++) {
        scan_add(&scan, fields.list[i].name);
        if (!scan.names_only)
            scan_add(&scan, fields.list[i].value);
    }
    free(fields.list);
    scan_end(&scan, 0);
}

static void list_fields(struct call *call, bool names, bool values)
{
    const struct key *hash = key_to_order(call, KEY_HASH);
    if (hash != NULL)
        reply_items(call->reply, gather(call, hash, slice_of("*")), names, values);
}

void run_ordered_hgetall(struct call *call)
{
    list_fields(call, true, true);
}

void run_ordered_hkeys(struct call *call)
{
    list_fields(call, true, false);
}

void run_ordered_hvals(struct call *call)
{
    list_fields(call, false, true);
}
