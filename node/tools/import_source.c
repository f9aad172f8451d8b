/* Most keys are small, so the first page of many is asked for at once, and usually is all there is.
 * The others are then read one by one. A sorted set is read in order of rank, which costs both ends
 * far less than a scan. But a write shifts the ranks, so if there was one, the set is read again
 * with a scan.
 *
 * Scores travel as the server prints them, with enough digits to give back the same double. */
#include "node/tools/import_source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    KEYS_PER_SCAN = 1000,
    FIRST_PAGE_COUNT = 128,

    /* Requests grow and shrink so that their replies have about this size. */
    REPLY_BYTES = 1 << 20,
    MAX_PAGE_COUNT = 4096,

    /* What Redis answers in place of a time. */
    NO_SUCH_KEY = -2,
};

static size_t adjust_count(size_t count, size_t reply_bytes, size_t most)
{
    if (reply_bytes > REPLY_BYTES)
        return MAX(1, count * REPLY_BYTES / reply_bytes);
    return reply_bytes < REPLY_BYTES / 2 ? MIN(2 * count, most) : count;
}

/* Sends and releases them. */
static bool send_commands(struct source *source, struct buffer *commands, struct error *error)
{
    bool sent = remote_send(source->redis, buffer_slice(commands), error);
    buffer_release(commands);
    return sent;
}

/* For commands that an old or a restricted server may refuse. Gives the reply's type. */
static bool receive_optional(struct source *source, int *type, struct error *error)
{
    redisReply *reply = remote_receive(source->redis, error);
    if (reply == NULL)
        return false;
    *type = reply->type;
    freeReplyObject(reply);
    return true;
}

static bool run_optional(struct source *source, const char *words, int *type, struct error *error)
{
    return remote_send_words(source->redis, words, error) && receive_optional(source, type, error);
}

bool source_start(struct source *source, struct error *error)
{
    int type;
    if (!run_optional(source, "PEXPIRETIME rankd-probe", &type, error))
        return false;
    source->has_absolute_deadlines = type == REDIS_REPLY_INTEGER;
    source->group_size = 1;
    return true;
}

bool source_select(struct source *source, unsigned database, struct error *error)
{
    char words[32];
    (void)snprintf(words, sizeof words, "SELECT %u", database);
    return remote_run(source->redis, words, REDIS_REPLY_STATUS, error);
}

/* ---- Pages: of a scan, a cursor and a list; of ranks, only the list ---- */

static bool page_has_cursor(const redisReply *page)
{
    return reply_is_pair(page, REDIS_REPLY_STRING, REDIS_REPLY_ARRAY);
}

static const redisReply *page_list(const redisReply *page)
{
    return page_has_cursor(page) ? page->element[1] : page;
}

static bool check_page(struct source *source, const redisReply *page, bool by_rank,
                       struct error *error)
{
    if (!remote_check(source->redis, page, REDIS_REPLY_ARRAY, error))
        return false;
    bool ok = page_has_cursor(page) != by_rank;
    const redisReply *list = page_list(page);
    for (size_t i = 0; ok && i < list->elements; i++)
        ok = list->element[i]->type == REDIS_REPLY_STRING;
    return ok ||
           error_set(error, EPROTO, "%s sent a malformed list", remote_address(source->redis));
}

static struct slice page_cursor(const redisReply *page)
{
    return reply_bytes(page->element[0]);
}

static bool page_is_last(const redisReply *page)
{
    return slice_equal(page_cursor(page), slice_of("0"));
}

static size_t page_bytes(const redisReply *page)
{
    size_t bytes = 0;
    const redisReply *list = page_list(page);
    for (size_t i = 0; i < list->elements; i++)
        bytes += sizeof(redisReply) + list->element[i]->len;
    return bytes;
}

/* ---- Keys ---- */

static void count_skipped(struct source *source, const char *type, struct slice name)
{
    struct skipped_type *row = source->counts.skipped;
    struct skipped_type *last = row + SKIPPED_TYPES_MAX - 1;
    while (row < last && row->keys.count > 0 && strncmp(row->name, type, sizeof row->name - 1) != 0)
        row++;
    (void)snprintf(row->name, sizeof row->name, "%s", row < last ? type : "other");
    key_tally_add(&row->keys, name);
}

static bool sort_by_type(struct source *source, struct key_scan *scan, struct error *error)
{
    const redisReply *names = scan->reply->element[1];
    struct buffer commands = {0};
    for (size_t i = 0; i < names->elements; i++)
        COMMAND(&commands, slice_of("TYPE"), reply_bytes(names->element[i]));
    if (!send_commands(source, &commands, error))
        return false;

    struct import_keys *keys = &scan->keys;
    keys->items = must_calloc(names->elements + 1, sizeof *keys->items);
    for (size_t i = 0; i < names->elements; i++) {
        redisReply *type = remote_expect(source->redis, REDIS_REPLY_STATUS, error);
        if (type == NULL)
            return false;
        struct import_key key = {reply_bytes(names->element[i]), strcmp(type->str, "hash") == 0};
        if (key.is_hash || strcmp(type->str, "zset") == 0)
            keys->items[keys->count++] = key;
        else if (strcmp(type->str, "none") != 0)
            count_skipped(source, type->str, key.name);
        freeReplyObject(type);
    }
    return true;
}

bool source_scan(struct source *source, struct key_scan *scan, struct error *error)
{
    char count[RESP_NUMBER_ROOM];
    struct buffer command = {0};
    COMMAND(&command, slice_of("SCAN"), scan->reply ? page_cursor(scan->reply) : slice_of("0"),
            slice_of("MATCH"), slice_of(source->pattern), slice_of("COUNT"),
            number_argument(KEYS_PER_SCAN, count));
    key_scan_release(scan);
    if (!send_commands(source, &command, error))
        return false;
    scan->reply = remote_receive(source->redis, error);
    return scan->reply != NULL && check_page(source, scan->reply, false, error) &&
           sort_by_type(source, scan, error);
}

bool key_scan_is_over(const struct key_scan *scan)
{
    return scan->reply != NULL && page_is_last(scan->reply);
}

void key_scan_release(struct key_scan *scan)
{
    freeReplyObject(scan->reply);
    free(scan->keys.items);
    *scan = (struct key_scan){0};
}

/* ---- Values ---- */

static void ask_for_page(struct buffer *out, const struct import_key *key, struct slice cursor,
                         size_t count)
{
    char room[RESP_NUMBER_ROOM];
    COMMAND(out, slice_of(key->is_hash ? "HSCAN" : "ZSCAN"), key->name, cursor, slice_of("COUNT"),
            number_argument((int64_t)count, room));
}

static void ask_for_ranks(struct buffer *out, const struct import_key *key, size_t first,
                          size_t count)
{
    char rooms[2][RESP_NUMBER_ROOM];
    COMMAND(out, slice_of("ZRANGE"), key->name, number_argument((int64_t)first, rooms[0]),
            number_argument((int64_t)(first + count - 1), rooms[1]), slice_of("WITHSCORES"));
}

/* Leaves `page` NULL if the key has been replaced by one of another type. */
static bool receive_page(struct source *source, bool by_rank, redisReply **page,
                         struct error *error)
{
    *page = remote_receive(source->redis, error);
    if (*page == NULL)
        return false;
    bool is_replaced = reply_has_code(*page, "WRONGTYPE");
    if (!is_replaced && check_page(source, *page, by_rank, error))
        return true;
    freeReplyObject(*page);
    *page = NULL;
    return is_replaced;
}

static void ask_for_deadline(const struct source *source, struct buffer *out, struct slice name)
{
    COMMAND(out, slice_of(source->has_absolute_deadlines ? "PEXPIRETIME" : "PTTL"), name);
    if (!source->has_absolute_deadlines)
        COMMAND(out, slice_of("TIME"));
}

static bool receive_time(struct source *source, int64_t *now_ms, struct error *error)
{
    redisReply *reply = remote_expect(source->redis, REDIS_REPLY_ARRAY, error);
    if (reply == NULL)
        return false;
    int64_t seconds;
    int64_t microseconds;
    bool ok = reply_is_pair(reply, REDIS_REPLY_STRING, REDIS_REPLY_STRING) &&
              resp_parse_integer(reply_bytes(reply->element[0]), &seconds) &&
              resp_parse_integer(reply_bytes(reply->element[1]), &microseconds) &&
              !__builtin_mul_overflow(seconds, 1000, now_ms) &&
              !__builtin_add_overflow(*now_ms, microseconds / 1000, now_ms);
    freeReplyObject(reply);
    return ok || error_set(error, EPROTO, "%s sent no time", remote_address(source->redis));
}

/* Gives Unix milliseconds by the source's clock, 0 for no deadline, or NO_SUCH_KEY. */
static bool receive_deadline(struct source *source, int64_t *deadline_ms, struct error *error)
{
    redisReply *reply = remote_expect(source->redis, REDIS_REPLY_INTEGER, error);
    if (reply == NULL)
        return false;
    int64_t answer = reply->integer;
    freeReplyObject(reply);
    int64_t base_ms = 0;
    if (!source->has_absolute_deadlines && !receive_time(source, &base_ms, error))
        return false;
    if (answer < 0)
        *deadline_ms = answer == NO_SUCH_KEY ? NO_SUCH_KEY : 0;
    else if (__builtin_add_overflow(base_ms, answer, deadline_ms))
        *deadline_ms = INT64_MAX;
    return true;
}

static bool pass_on(struct source *source, const struct import_key *key, const redisReply *page,
                    struct target *target, struct error *error)
{
    source->counts.pairs += page_list(page)->elements / 2;
    const struct target_counts *copied = target_counts(target);
    progress_line_show(&source->progress, "copied %" PRIu64 " keys; read %" PRIu64 " members",
                       copied->sorted_sets + copied->hashes, source->counts.pairs);
    return target_add(target, key, page_list(page), error);
}

/* One pass over a large key. */
struct reading {
    const struct import_key *key;
    bool by_rank;
    size_t pairs; /* 0 if the key has gone */
    int64_t deadline_ms;
    bool changed;
};

/* The source makes the next page while this one is passed on. */
static bool copy_pages(struct source *source, struct reading *reading, struct target *target,
                       struct error *error)
{
    const struct import_key *key = reading->key;
    size_t count = FIRST_PAGE_COUNT;
    struct buffer command = {0};
    if (reading->by_rank)
        ask_for_ranks(&command, key, 0, count);
    else
        ask_for_page(&command, key, slice_of("0"), count);
    bool ok = send_commands(source, &command, error);
    for (bool is_last = false; ok && !is_last;) {
        redisReply *page;
        ok = receive_page(source, reading->by_rank, &page, error);
        if (page == NULL) {
            reading->pairs = 0;
            break;
        }
        size_t pairs = page_list(page)->elements / 2;
        reading->pairs += pairs;
        is_last = reading->by_rank ? pairs < count : page_is_last(page);
        count = adjust_count(count, page_bytes(page), MAX_PAGE_COUNT);
        if (!is_last && reading->by_rank)
            ask_for_ranks(&command, key, reading->pairs, count);
        else if (!is_last)
            ask_for_page(&command, key, page_cursor(page), count);
        ok = send_commands(source, &command, error) && pass_on(source, key, page, target, error);
        freeReplyObject(page);
    }
    return ok;
}

/* An empty transaction is aborted if the key that is watched has been written. */
static bool read_large(struct source *source, struct reading *reading, struct target *target,
                       struct error *error)
{
    struct buffer command = {0};
    COMMAND(&command, slice_of("WATCH"), reading->key->name);
    int type;
    if (!send_commands(source, &command, error) || !receive_optional(source, &type, error))
        return false;
    bool is_watched = type == REDIS_REPLY_STATUS;
    reading->by_rank &= is_watched;
    if (!copy_pages(source, reading, target, error))
        return false;
    ask_for_deadline(source, &command, reading->key->name);
    if (!send_commands(source, &command, error) ||
        !receive_deadline(source, &reading->deadline_ms, error))
        return false;
    if (is_watched && (!run_optional(source, "MULTI", &type, error) ||
                       !run_optional(source, "EXEC", &type, error)))
        return false;
    reading->changed = is_watched && type != REDIS_REPLY_ARRAY;
    return true;
}

static bool copy_large(struct source *source, const struct import_key *key, struct target *target,
                       struct error *error)
{
    uint64_t pairs_before = source->counts.pairs;
    struct reading reading = {key, .by_rank = !key->is_hash};
    if (!read_large(source, &reading, target, error))
        return false;
    if (reading.by_rank && reading.changed) {
        target_drop_key(target);
        source->counts.pairs = pairs_before;
        reading = (struct reading){.key = key};
        if (!read_large(source, &reading, target, error))
            return false;
    }
    if (reading.changed)
        key_tally_add(&source->counts.changed, key->name);
    if (reading.pairs > 0 && reading.deadline_ms != NO_SUCH_KEY)
        return target_end_key(target, key, reading.deadline_ms, error);
    target_drop_key(target);
    return true;
}

static bool copy_if_small(struct source *source, const struct import_key *key,
                          struct target *target, size_t *bytes, bool *is_large, struct error *error)
{
    redisReply *page;
    int64_t deadline_ms = NO_SUCH_KEY;
    bool ok =
        receive_page(source, false, &page, error) && receive_deadline(source, &deadline_ms, error);
    if (ok && page != NULL && deadline_ms != NO_SUCH_KEY) {
        *bytes += page_bytes(page);
        *is_large = !page_is_last(page);
        if (!*is_large && page->element[1]->elements > 0)
            ok = pass_on(source, key, page, target, error) &&
                 target_end_key(target, key, deadline_ms, error);
    }
    freeReplyObject(page);
    return ok;
}

static bool copy_group(struct source *source, struct import_keys group, struct target *target,
                       struct error *error)
{
    struct buffer commands = {0};
    for (size_t i = 0; i < group.count; i++) {
        ask_for_page(&commands, &group.items[i], slice_of("0"), FIRST_PAGE_COUNT);
        ask_for_deadline(source, &commands, group.items[i].name);
    }
    bool ok = send_commands(source, &commands, error);
    size_t bytes = 0;
    size_t large_count = 0;
    for (size_t i = 0; ok && i < group.count; i++) {
        bool is_large = false;
        ok = copy_if_small(source, &group.items[i], target, &bytes, &is_large, error);
        if (is_large)
            group.items[large_count++] = group.items[i];
    }
    if (group.count == source->group_size || bytes > REPLY_BYTES)
        source->group_size = adjust_count(group.count, bytes, KEYS_PER_SCAN);
    for (size_t i = 0; ok && i < large_count; i++)
        ok = copy_large(source, &group.items[i], target, error);
    return ok;
}

bool source_copy(struct source *source, struct import_keys *keys, struct target *target,
                 struct error *error)
{
    for (size_t done = 0, count; done < keys->count; done += count) {
        count = MIN(source->group_size, keys->count - done);
        if (!copy_group(source, (struct import_keys){keys->items + done, count}, target, error))
            return false;
    }
    return true;
}
