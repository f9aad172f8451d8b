/* The hash as a value of the keyspace. Its elements are (name, value). A snapshot keeps its form,
 * and a packed one's order. */
#include "node/keyspace/hash.h"

#include "node/keyspace/digest.h"

enum form {
    FORM_PACKED = 0,
    FORM_TABLE = 1,
};

static uint64_t name_hash(struct slice name)
{
    return XXH3_64bits(name.data, name.size);
}

/* In two steps, so that a change of value hashes the name once. Mixing in between tells a pair
 * from its reverse. */
static uint64_t element_hash(uint64_t of_name, struct slice value)
{
    struct random mixer = {of_name};
    mixer.state = random_next(&mixer) ^ XXH3_64bits(value.data, value.size);
    return random_next(&mixer);
}

bool hash_set(struct database *database, struct key *key, struct slice name, struct slice value)
{
    struct field_place place = fields_find(&key->fields, name);
    uint64_t hash = name_hash(name);
    uint64_t old = place.found ? element_hash(hash, place.value) : 0;
    database->other_bytes -= fields_memory(&key->fields);
    fields_put(&key->fields, place, name, value, database->keys.seed);
    database->other_bytes += fields_memory(&key->fields);
    database_note_write(database, key, element_hash(hash, value) - old);
    return !place.found;
}

bool hash_remove(struct database *database, struct key *key, struct slice name)
{
    struct field_place place = fields_find(&key->fields, name);
    if (!place.found)
        return false;
    database_note_write(database, key, -element_hash(name_hash(name), place.value));
    database->other_bytes -= fields_memory(&key->fields);
    fields_erase(&key->fields, place);
    database->other_bytes += fields_memory(&key->fields);
    return true;
}

void hash_drop_if_empty(struct database *database, struct key *key)
{
    if (fields_count(&key->fields) == 0)
        database_remove(database, key);
}

static const char *encoding(const struct key *key)
{
    return fields_are_packed(&key->fields) ? "listpack" : "hashtable";
}

static size_t count(const struct key *key)
{
    return fields_count(&key->fields);
}

static size_t memory(const struct key *key)
{
    return fields_memory(&key->fields);
}

static void add_text_bytes(void *total, struct slice name, struct slice value)
{
    *(uint64_t *)total += name.size + value.size;
}

static uint64_t text_bytes(const struct key *key)
{
    uint64_t bytes = 0;
    fields_visit(&key->fields, add_text_bytes, &bytes);
    return bytes;
}

static uint64_t scan(const struct key *key, uint64_t cursor, size_t most, element_visitor *visit,
                     void *argument)
{
    return fields_scan(&key->fields, cursor, most, visit, argument);
}

static bool is_ordered(const struct key *key)
{
    return fields_are_packed(&key->fields);
}

static void copy(struct keyspace *keyspace, struct key *key, const struct key *source)
{
    (void)keyspace;
    key->fields = fields_copy(&source->fields);
}

static void release(struct key *key)
{
    fields_free(key->fields);
}

static uint64_t form(const struct key *key)
{
    return fields_are_packed(&key->fields) ? FORM_PACKED : FORM_TABLE;
}

struct saving {
    struct element_sink *sink;
    uint64_t sum;
};

static void save_field(void *argument, struct slice name, struct slice value)
{
    struct saving *saving = argument;
    struct buffer *out = saving->sink->begin_element(saving->sink);
    pack_bytes(out, name);
    pack_bytes(out, value);
    saving->sum += element_hash(name_hash(name), value);
}

static uint64_t save(const struct key *key, struct element_sink *sink)
{
    struct saving saving = {sink, 0};
    fields_visit(&key->fields, save_field, &saving);
    return saving.sum;
}

static void begin_load(struct value_loader *loader, uint64_t saved_form)
{
    loader->fields = (struct fields){0};
    if (saved_form == FORM_TABLE)
        fields_unpack(&loader->fields, loader->database->keys.seed);
}

static bool load_element(struct value_loader *loader, struct unpacker *in)
{
    struct slice name = unpack_bytes(in);
    struct slice value = unpack_bytes(in);
    struct field_place place = fields_find(&loader->fields, name);
    if (in->failed || place.found)
        return false;
    fields_put(&loader->fields, place, name, value, loader->database->keys.seed);
    loader->sum += element_hash(name_hash(name), value);
    return true;
}

static bool end_load(struct value_loader *loader, struct key *key)
{
    key->fields = loader->fields;
    loader->database->other_bytes += memory(key);
    return true;
}

static void cancel_load(struct value_loader *loader)
{
    fields_free(loader->fields);
}

const struct value_type hash_type = {
    .name = "hash",
    .encoding = encoding,
    .count = count,
    .memory = memory,
    .text_bytes = text_bytes,
    .scan = scan,
    .is_ordered = is_ordered,
    .copy = copy,
    .release = release,
    .form = form,
    .save = save,
    .begin_load = begin_load,
    .load_element = load_element,
    .end_load = end_load,
    .cancel_load = cancel_load,
};
