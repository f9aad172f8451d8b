/* The next cursor comes first in the reply and is known last, so the page is gathered aside. */
#include "node/commands/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "node/commands/glob.h"
#include "node/commands/zset_access.h"

enum {
    DEFAULT_COUNT = 10,
    CURSOR_ROOM = 64,
};

struct OPTIONS_LAYOUT scan_options {
    uint64_t cursor;
};
OPTIONS_FIT(struct scan_options);

static size_t cursor_place(const struct call *call)
{
    return (size_t)call->command->keys.first + 1;
}

/* Redis takes more spellings for a cursor than for other integers: "+0", "007". */
static bool parse_cursor(struct slice text, uint64_t *cursor)
{
    int64_t value;
    if (resp_parse_integer(text, &value)) {
        *cursor = (uint64_t)value;
        return value >= 0;
    }
    if (text.size == 0 || text.size >= CURSOR_ROOM)
        return false;
    char terminated[CURSOR_ROOM] = {0};
    memcpy(terminated, text.data, text.size);
    char *end;
    errno = 0;
    *cursor = strtoull(terminated, &end, 10);
    return errno == 0 && end == terminated + text.size;
}

bool scan_parse(struct call *call, struct error *error)
{
    struct scan_options *options = (void *)&call->options;
    uint64_t cursor;
    if (!parse_cursor(call->argv[cursor_place(call)], &cursor))
        return error_set(error, 0, "ERR invalid cursor");
    options->cursor = cursor;
    return true;
}

static bool parse_count(struct slice text, size_t *count, struct error *error)
{
    int64_t value;
    if (!parse_integer(text, &value, error))
        return false;
    *count = (size_t)value;
    return value > 0 || refuse_syntax(error);
}

static bool parse_words(struct scan *scan, const struct call *call, enum scan_word own,
                        struct error *error)
{
    for (size_t at = cursor_place(call) + 1; at < call->argc; at++) {
        struct slice word = call->argv[at];
        bool has_value = at + 1 < call->argc;
        if (has_value && argument_is(word, "count")) {
            if (!parse_count(call->argv[++at], &scan->count, error))
                return false;
        } else if (has_value && argument_is(word, "match")) {
            scan->pattern = call->argv[++at];
        } else if (has_value && own == SCAN_TYPE && argument_is(word, "type")) {
            scan->has_type = true;
            scan->type = call->argv[++at];
        } else if (own == SCAN_NOSCORES && argument_is(word, "noscores")) {
            scan->names_only = true;
        } else if (argument_is(word, "novalues")) {
            if (own != SCAN_NOVALUES)
                return error_set(error, 0, "ERR NOVALUES option can only be used in HSCAN");
            scan->names_only = true;
        } else {
            return refuse_syntax(error);
        }
    }
    return glob_check(scan->pattern, error);
}

bool scan_begin(struct scan *scan, const struct call *call, enum scan_word word)
{
    const struct scan_options *options = (const void *)&call->options;
    *scan = (struct scan){.cursor = options->cursor,
                          .count = DEFAULT_COUNT,
                          .pattern = slice_of("*"),
                          .reply = call->reply};
    struct error error;
    if (parse_words(scan, call, word, &error))
        return true;
    reply_error(call->reply, error.text);
    return false;
}

bool scan_matches(const struct scan *scan, struct slice name)
{
    return glob_matches(scan->pattern, name);
}

void scan_add(struct scan *scan, struct slice element)
{
    if (!reply_is_wanted(scan->reply) || scan->page.size > scan->reply->limit)
        return;
    resp_write_bulk(&scan->page, element);
    scan->page_count++;
}

/* A score is text here, in RESP3 too. */
void scan_visit_member(void *argument, const struct zset_entry *entry)
{
    struct scan *scan = argument;
    if (!scan_matches(scan, entry_member(entry)))
        return;
    scan_add(scan, entry_member(entry));
    char digits[RESP_NUMBER_ROOM];
    if (!scan->names_only)
        scan_add(scan, (struct slice){digits, resp_print_double(digits, entry->score)});
}

void scan_end(struct scan *scan, uint64_t next_cursor)
{
    assert(next_cursor <= INT64_MAX);
    char digits[RESP_NUMBER_ROOM];
    struct reply *reply = scan->reply;
    reply_array(reply, 2);
    reply_bulk(reply, (struct slice){digits, resp_print_integer(digits, (int64_t)next_cursor)});
    reply_array(reply, scan->page_count);
    if (reply_is_wanted(reply))
        buffer_append(reply->out, scan->page.data, scan->page.size);
    buffer_release(&scan->page);
}

void scan_reply_empty(struct reply *reply)
{
    scan_end(&(struct scan){.reply = reply}, 0);
}
