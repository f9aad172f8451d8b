/* A record is its saved bytes and text, and then a trailer, so the log can be read backwards. */
#include "node/keyspace/undo.h"

enum {
    KEPT_BYTES = 256 << 10,

    /* So that EXPIRE or RENAME, which add nothing, work at the ceiling. */
    FREE_RECORD_BYTES = 1 << 20,
};

struct __attribute__((packed)) trailer {
    undo_action *action;
    struct key *key;
    uint32_t text_size;
    uint16_t saved_size;
    uint8_t database;
};

void undo_open(struct keyspace *keyspace)
{
    struct undo_log *undo = &keyspace->undo;
    undo->is_open = true;
    undo->has_grown = false;
    undo->change_count = keyspace->change_count;
    undo->charged_bytes = keyspace->charged_bytes;
}

static void close_log(struct undo_log *undo)
{
    undo->is_open = undo->is_running = false;
    undo->pending_bytes = undo->optional_bytes = 0;
    undo->records.size = undo->held.size = 0;
    if (undo->records.capacity + undo->held.capacity > KEPT_BYTES) {
        buffer_release(&undo->records);
        buffer_release(&undo->held);
    }
}

void undo_commit(struct keyspace *keyspace)
{
    const struct garbage *held = (const void *)keyspace->undo.held.data;
    for (size_t i = 0; i < keyspace->undo.held.size / sizeof *held; i++)
        disposer_add(keyspace->disposer, held[i]);
    close_log(&keyspace->undo);
}

void undo_roll_back(struct keyspace *keyspace)
{
    struct undo_log *undo = &keyspace->undo;
    undo->is_open = false;
    undo->is_running = true;
    for (const char *end = undo->records.data + undo->records.size; end != undo->records.data;) {
        struct trailer trailer;
        memcpy(&trailer, end -= sizeof trailer, sizeof trailer);
        struct slice text = {end -= trailer.text_size, trailer.text_size};
        trailer.action(&keyspace->databases[trailer.database], trailer.key,
                       end -= trailer.saved_size, text);
    }
    keyspace->change_count = undo->change_count;
    keyspace->charged_bytes = undo->charged_bytes;
    close_log(undo);
}

bool undo_is_past_ceiling(const struct keyspace *keyspace)
{
    const struct undo_log *undo = &keyspace->undo;
    return (undo->has_grown || undo->optional_bytes > FREE_RECORD_BYTES) &&
           keyspace_room(keyspace) == 0;
}

static void append(struct database *database, const struct undo_record *record)
{
    struct undo_log *undo = &database->keyspace->undo;
    size_t start = undo->records.size;
    struct trailer trailer = {record->action, record->key,
                              (uint32_t)(record->text.size + record->more_text.size),
                              record->saved_size, (uint8_t)database->number};
    buffer_append(&undo->records, record->saved, record->saved_size);
    buffer_append(&undo->records, record->text.data, record->text.size);
    buffer_append(&undo->records, record->more_text.data, record->more_text.size);
    buffer_append(&undo->records, &trailer, sizeof trailer);
    undo->pending_bytes += undo->records.size - start;
    undo->optional_bytes += record->is_removal ? 0 : undo->records.size - start;
}

static void restore_changed_at(struct database *database, struct key *key, const void *saved,
                               struct slice text)
{
    (void)database, (void)text;
    memcpy(&key->changed_at, saved, sizeof key->changed_at);
}

void undo_add(struct database *database, struct undo_record record)
{
    struct key *key = record.key;
    if (key != NULL && key->changed_at <= database->keyspace->undo.change_count)
        append(database, &(struct undo_record){restore_changed_at, key, true, &key->changed_at,
                                               .saved_size = sizeof key->changed_at});
    append(database, &record);
}

void undo_hold_or_free(struct keyspace *keyspace, struct garbage garbage)
{
    if (keyspace->undo.is_open)
        buffer_append(&keyspace->undo.held, &garbage, sizeof garbage);
    else
        disposer_add(keyspace->disposer, garbage);
}
