/* A packed field is the size of its name and of its value, a byte each, and then both. With the
 * sizes side by side, a search takes one dependent load per field. In a table, each field is one
 * allocation, with the value after the name. */
#include "node/keyspace/fields.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/memory.h"

enum {
    HEADER_SIZE = 2,
    CACHE_LINE = 64,
    PREFETCHED_BYTES = 8 * CACHE_LINE, /* after that, the processor sees that the reads are a run */
};

struct field {
    uint32_t value_size;
    struct table_entry entry;
};

struct field_table {
    struct table table;
    size_t field_bytes;
};

/* ---- Packed ---- */

static struct slice packed_name(const char *at)
{
    return (struct slice){at + HEADER_SIZE, (uint8_t)at[0]};
}

static struct slice packed_value(const char *at)
{
    return (struct slice){at + HEADER_SIZE + (uint8_t)at[0], (uint8_t)at[1]};
}

static size_t packed_size(const char *at)
{
    return (size_t)HEADER_SIZE + (uint8_t)at[0] + (uint8_t)at[1];
}

/* Names of one size mostly differ in their last byte, which spares the call to memcmp. */
static bool same_name(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || a.data[a.size - 1] == b.data[a.size - 1]) &&
           slice_equal(a, b);
}

static struct field_place packed_find(const struct fields *fields, struct slice name)
{
    for (size_t offset = 0; offset < fields->packed_size;) {
        char *at = fields->packed + offset;
        if (same_name(packed_name(at), name))
            return (struct field_place){true, packed_value(at), at};
        offset += packed_size(at);
    }
    return (struct field_place){0};
}

/* Turns the `old_size` bytes at `offset` into room for `new_size`. */
static void packed_resize(struct fields *fields, size_t offset, size_t old_size, size_t new_size)
{
    size_t tail = fields->packed_size - offset - old_size;
    fields->packed_size = (uint32_t)(offset + new_size + tail);
    if (fields->packed_size == 0) {
        free(fields->packed);
        fields->packed = NULL;
    } else if (new_size > old_size) {
        fields->packed = must_realloc(fields->packed, fields->packed_size);
        memmove(fields->packed + offset + new_size, fields->packed + offset + old_size, tail);
    } else if (new_size < old_size) {
        memmove(fields->packed + offset + new_size, fields->packed + offset + old_size, tail);
        fields->packed = must_realloc(fields->packed, fields->packed_size);
    }
}

static void write_pair(char *at, struct slice name, struct slice value)
{
    memcpy(at, name.data, name.size);
    memcpy(at + name.size, value.data, value.size);
}

static void packed_put(struct fields *fields, struct field_place place, struct slice name,
                       struct slice value)
{
    size_t offset = place.found ? (size_t)((char *)place.at - fields->packed) : fields->packed_size;
    packed_resize(fields, offset, place.found ? packed_size(place.at) : 0,
                  HEADER_SIZE + name.size + value.size);
    assert(fields->packed != NULL);
    char *at = fields->packed + offset;
    at[0] = (char)name.size;
    at[1] = (char)value.size;
    write_pair(at + HEADER_SIZE, name, value);
    fields->packed_count += !place.found;
}

/* ---- In a table ---- */

static struct field *field_of(struct table_entry *entry)
{
    return CONTAINER_OF(entry, struct field, entry);
}

static struct slice field_value(const struct field *field)
{
    return (struct slice){field->entry.name + field->entry.name_size, field->value_size};
}

static size_t field_size(size_t name_size, size_t value_size)
{
    size_t size = offsetof(struct field, entry.name) + name_size + value_size;
    return size > sizeof(struct field) ? size : sizeof(struct field);
}

static void add_field(void *argument, struct slice name, struct slice value)
{
    struct field_table *table = argument;
    size_t size = field_size(name.size, value.size);
    struct field *field = must_malloc(size);
    field->value_size = (uint32_t)value.size;
    field->entry.name_size = (uint32_t)name.size;
    write_pair(field->entry.name, name, value);
    table_insert(&table->table, &field->entry);
    table->field_bytes += size;
}

static void remove_field(struct field_table *table, struct field *field)
{
    table_remove(&table->table, &field->entry);
    table->field_bytes -= field_size(field->entry.name_size, field->value_size);
    free(field);
}

static void free_field(void *unused, struct table_entry *entry)
{
    (void)unused;
    free(field_of(entry));
}

static struct fields table_of(const struct fields *source, uint64_t seed)
{
    struct field_table *table = must_calloc(1, sizeof *table);
    table->table.seed = seed;
    fields_visit(source, add_field, table);
    return (struct fields){.table = table, .large = true};
}

struct scan {
    field_visitor *visit;
    void *argument;
};

struct walk {
    field_walker *visit;
    void *argument;
};

static bool walk_field(void *argument, struct table_entry *entry)
{
    const struct walk *walk = argument;
    return walk->visit(walk->argument, table_entry_name(entry), field_value(field_of(entry)));
}

static void visit_field(void *argument, struct table_entry *entry)
{
    const struct scan *scan = argument;
    scan->visit(scan->argument, table_entry_name(entry), field_value(field_of(entry)));
}

/* ---- Either form ---- */

size_t fields_count(const struct fields *fields)
{
    return fields->large ? fields->table->table.size : fields->packed_count;
}

size_t fields_memory(const struct fields *fields)
{
    if (!fields->large)
        return fields->packed_size;
    return sizeof *fields->table + table_memory(&fields->table->table) + fields->table->field_bytes;
}

struct field_place fields_find(const struct fields *fields, struct slice name)
{
    if (!fields->large)
        return packed_find(fields, name);
    const struct table *table = &fields->table->table;
    struct table_entry *entry = table_find(table, name, table_hash(table, name));
    if (entry == NULL)
        return (struct field_place){0};
    return (struct field_place){true, field_value(field_of(entry)), field_of(entry)};
}

uint64_t fields_prefetch_start(const struct fields *fields, struct slice name)
{
    if (!fields->large) {
        for (size_t at = 0; at < fields->packed_size && at < PREFETCHED_BYTES; at += CACHE_LINE)
            __builtin_prefetch(fields->packed + at);
        return 0;
    }
    uint64_t hash = table_hash(&fields->table->table, name);
    table_prefetch_bucket(&fields->table->table, hash);
    return hash;
}

void fields_prefetch_finish(const struct fields *fields, uint64_t started)
{
    if (fields->large)
        table_prefetch_entry(&fields->table->table, started);
}

void fields_unpack(struct fields *fields, uint64_t seed)
{
    struct fields packed = *fields;
    *fields = table_of(&packed, seed);
    fields_free(packed);
}

void fields_put(struct fields *fields, struct field_place place, struct slice name,
                struct slice value, uint64_t seed)
{
    if (!fields->large) {
        if (fields_stay_packed(fields, place, name, value)) {
            packed_put(fields, place, name, value);
            return;
        }
        fields_unpack(fields, seed);
        place = fields_find(fields, name);
    }
    struct field *old = place.at;
    if (place.found && old->value_size == value.size) {
        memcpy(old->entry.name + name.size, value.data, value.size);
        return;
    }
    if (place.found)
        remove_field(fields->table, old);
    add_field(fields->table, name, value);
}

void fields_erase(struct fields *fields, struct field_place place)
{
    if (fields->large) {
        remove_field(fields->table, place.at);
        return;
    }
    packed_resize(fields, (size_t)((char *)place.at - fields->packed), packed_size(place.at), 0);
    fields->packed_count--;
}

size_t fields_position(const struct fields *fields, struct field_place place)
{
    return (size_t)((char *)place.at - fields->packed);
}

void fields_move_last(struct fields *fields, struct field_place place, size_t position)
{
    char last[HEADER_SIZE + 2 * FIELDS_PACKED_MAX_SIZE];
    size_t size = packed_size(place.at);
    memcpy(last, place.at, size);
    memmove(fields->packed + position + size, fields->packed + position,
            fields_position(fields, place) - position);
    memcpy(fields->packed + position, last, size);
}

void fields_visit(const struct fields *fields, field_visitor *visit, void *argument)
{
    if (fields->large) {
        table_visit(&fields->table->table, visit_field, &(struct scan){visit, argument});
        return;
    }
    for (size_t offset = 0; offset < fields->packed_size;) {
        const char *at = fields->packed + offset;
        visit(argument, packed_name(at), packed_value(at));
        offset += packed_size(at);
    }
}

uint64_t fields_scan(const struct fields *fields, uint64_t cursor, size_t count,
                     field_visitor *visit, void *argument)
{
    if (fields->large)
        return table_scan_some(&fields->table->table, cursor, count, visit_field,
                               &(struct scan){visit, argument});
    fields_visit(fields, visit, argument);
    return 0;
}

uint64_t fields_walk(const struct fields *fields, uint64_t cursor, field_walker *visit,
                     void *argument)
{
    if (fields->large)
        return table_walk(&fields->table->table, cursor, walk_field,
                          &(struct walk){visit, argument});
    for (size_t at = 0; at < fields->packed_size; at += packed_size(fields->packed + at))
        visit(argument, packed_name(fields->packed + at), packed_value(fields->packed + at));
    return 0;
}

bool fields_walk_has_passed(const struct fields *fields, uint64_t cursor, struct slice name)
{
    return table_scan_has_passed(cursor, table_hash(&fields->table->table, name));
}

struct fields fields_copy(const struct fields *fields)
{
    if (fields->large)
        return table_of(fields, fields->table->table.seed);
    struct fields copy = *fields;
    if (copy.packed_size > 0)
        copy.packed = memcpy(must_malloc(copy.packed_size), fields->packed, copy.packed_size);
    return copy;
}

void fields_free(struct fields fields)
{
    if (!fields.large) {
        free(fields.packed);
        return;
    }
    table_clear(&fields.table->table, free_field, NULL);
    free(fields.table);
}
