/* ZEXPIRE and its kin take their arguments and reply as Redis's HEXPIRE family does. */
#include "node/commands/key/member_expiry.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "node/commands/zset/access.h"
#include "node/keyspace/hash.h"
#include "node/keyspace/rows.h"

/* The reply for each member. */
enum {
    NO_SUCH_MEMBER = -2,
    HAS_NO_DEADLINE = -1,
    CONDITION_FAILED = 0,
    CHANGED = 1,
    REMOVED = 2,
};

/* ---- Arguments ---- */

struct wording {
    const char *keyword; /* that the list starts with */
    const char *noun;
    const char *bad_count;
};

static const struct wording *wording_of(const struct call *call)
{
    static const struct wording members = {"MEMBERS", "member",
                                           "Parameter `numMembers` should be greater than 0"},
                                fields = {"FIELDS", "field",
                                          "Parameter `numFields` should be greater than 0"};
    return call->command->keys.type == &sorted_set_type ? &members : &fields;
}

bool members_refuse(struct call *call, const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    REPLY_ERRORF(call->reply, "ERR %s", error.text);
    return false;
}

bool members_read_deadline(struct call *call, size_t at, unsigned unit, int64_t *deadline)
{
    int64_t time, unit_ms = (unit & IN_SECONDS) != 0 ? 1000 : 1;
    int64_t base_ms = (unit & UNIX_TIME) != 0 ? 0 : call->database->keyspace->time_ms;
    if (!resp_parse_integer(call->argv[at], &time))
        return members_refuse(call, "value is not an integer or out of range");
    if (time < 0)
        return members_refuse(call, "invalid expire time, must be >= 0");
    if (base_ms > LATEST_DEADLINE || time > (LATEST_DEADLINE - base_ms) / unit_ms)
        return members_refuse(call, "invalid expire time in '%s' command", call->command->name);
    *deadline = base_ms + time * unit_ms;
    return true;
}

bool members_read_only_list(struct call *call, struct member_list *list)
{
    const struct wording *wording = wording_of(call);
    int64_t count;
    *list = (struct member_list){4, call->argc};
    if (!argument_is(call->argv[2], wording->keyword))
        return members_refuse(call, "Mandatory argument %s is missing or not at the right position",
                              wording->keyword);
    if (!resp_parse_integer(call->argv[3], &count) || count < 1)
        return members_refuse(call, "Number of %ss must be a positive integer", wording->noun);
    return (size_t)count == list->end - list->first ||
           members_refuse(call, "The `num%ss` parameter must match the number of arguments",
                          wording->noun);
}

bool members_read_list(struct call *call, size_t at, size_t step, const char *bad_count,
                       struct member_list *list)
{
    int64_t count;
    if (list->end != 0)
        return members_refuse(call, "%s keyword specified multiple times",
                              wording_of(call)->keyword);
    if (at + 1 == call->argc)
        return members_refuse(call, "wrong number of arguments for '%s' command",
                              call->command->name);
    if (!resp_parse_integer(call->argv[at + 1], &count) || count < 1 || count > INT32_MAX)
        return members_refuse(call, "%s", bad_count);
    *list = (struct member_list){at + 2, at + 2 + (size_t)count * step};
    return list->end <= call->argc || members_refuse(call, "wrong number of arguments");
}

/* What follows ZEXPIRE's time: [NX|XX|GT|LT] MEMBERS n member..., in either order. */
static bool read_conditions(struct call *call, unsigned *conditions, struct member_list *list)
{
    const struct wording *wording = wording_of(call);
    for (size_t at = 3; at < call->argc; at++) {
        struct slice word = call->argv[at];
        unsigned condition = expiry_condition(word);
        if (argument_is(word, wording->keyword)) {
            if (list->end == 0 && at + 2 >= call->argc)
                return members_refuse(call, "%s requires at least num%ss and one %s argument",
                                      wording->keyword, wording->noun, wording->noun);
            if (!members_read_list(call, at, 1, wording->bad_count, list))
                return false;
            at = list->end - 1;
        } else if (condition == 0) {
            return members_refuse(call, "unknown argument: %.*s", quoted_size(word), word.data);
        } else {
            *conditions |= condition;
        }
    }
    if (list->end == 0)
        return members_refuse(call, "missing %s argument", wording->keyword);
    return (*conditions & (*conditions - 1)) == 0 ||
           members_refuse(call, "Multiple condition flags specified");
}

size_t members_hint_deadline(const struct call *call, struct zset_hint *hints)
{
    size_t at = 2;
    while (at + 2 < call->argc && !argument_is(call->argv[at], wording_of(call)->keyword))
        at++;
    if (at + 2 >= call->argc)
        return 0;
    const struct key *part = part_find(call->database, part_of(call->key, PART_DEADLINES, 0));
    if (part == NULL)
        return 0;
    /* Where it goes is left out: most new deadlines come last, which is in the cache. */
    hint_member(&hints[0], ZSET_HINT_REMOVE, call->argv[at + 2], 0);
    hints[0].set = &part->zset;
    if (key_type(call->key) != KEY_SORTED_SET)
        return 1;
    hint_member(&hints[1], ZSET_HINT_SCORE, call->argv[at + 2], 0);
    hints[1].set = &call->key->zset;
    return 2;
}

/* ---- Handlers ---- */

/* Returns false if the member is absent. */
static bool find_deadline(const struct call *call, const struct key *key, struct slice member,
                          int64_t *deadline)
{
    keyspace_spend_on(call->database->keyspace, 1, member.size);
    if (key == NULL || !(key_type(key) == KEY_HASH ? hash_find(call->database, key, member).found
                                                   : sorted_set_type.has_member(key, member)))
        return false;
    *deadline = row_deadline(call->database, key, member);
    return true;
}

struct key *member_expire(struct database *database, struct key *key, struct slice member,
                          int64_t deadline)
{
    if (deadline > database->keyspace->time_ms)
        return row_set_deadline(database, key, member, deadline);
    row_remove(database, key, member);
    if (key_count(key) > 0 || key_board(key).created)
        return key;
    database_remove(database, key);
    return NULL;
}

void members_run_expire(struct call *call)
{
    struct key *key = call_key(call);
    struct member_list list = {0};
    unsigned conditions = 0;
    int64_t deadline = 0;
    if (!members_read_deadline(call, 2, call->command->variant, &deadline) ||
        !read_conditions(call, &conditions, &list))
        return;
    if (key != NULL && key_extras(key)->window_ms != 0) {
        members_refuse(
            call, "members of a board with WINDOW leave with the window, and take no deadline");
        return;
    }
    reply_array(call->reply, list.end - list.first);
    for (size_t at = list.first; at < list.end; at++) {
        int64_t old;
        if (!find_deadline(call, key, call->argv[at], &old)) {
            reply_integer(call->reply, NO_SUCH_MEMBER);
        } else if (!expiry_conditions_hold(conditions, old, deadline)) {
            reply_integer(call->reply, CONDITION_FAILED);
        } else {
            key = member_expire(call->database, key, call->argv[at], deadline);
            reply_integer(call->reply,
                          deadline > call->database->keyspace->time_ms ? CHANGED : REMOVED);
        }
    }
}

void members_run_persist(struct call *call)
{
    struct key *key = call_key(call);
    struct member_list list;
    if (!members_read_only_list(call, &list))
        return;
    reply_array(call->reply, list.end - list.first);
    for (size_t at = list.first; at < list.end; at++) {
        int64_t old;
        if (!find_deadline(call, key, call->argv[at], &old)) {
            reply_integer(call->reply, NO_SUCH_MEMBER);
        } else if (old == NO_DEADLINE) {
            reply_integer(call->reply, HAS_NO_DEADLINE);
        } else {
            key = row_set_deadline(call->database, key, call->argv[at], NO_DEADLINE);
            reply_integer(call->reply, CHANGED);
        }
    }
}

/* Rounded up. No time is left to a member that has expired by this node's clock, but not by the
 * log's. */
void members_run_time(struct call *call)
{
    const struct key *key = call_key(call);
    struct member_list list;
    if (!members_read_only_list(call, &list))
        return;
    int64_t from_ms = (call->command->variant & UNIX_TIME) != 0 ? 0 : call_time_ms(call);
    int64_t unit = expiry_unit_ms(call);
    reply_array(call->reply, list.end - list.first);
    for (size_t at = list.first; at < list.end; at++) {
        int64_t deadline;
        if (!find_deadline(call, key, call->argv[at], &deadline))
            reply_integer(call->reply, NO_SUCH_MEMBER);
        else if (deadline == NO_DEADLINE)
            reply_integer(call->reply, HAS_NO_DEADLINE);
        else
            reply_integer(call->reply, (MAX(deadline - from_ms, 0) + unit - 1) / unit);
    }
}

const struct command member_expiry_commands[] = {
    {
        .name = "zexpire",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 0,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS,
        .summary = "Make members expire after a number of seconds.",
        .hint = members_hint_deadline,
        .run = members_run_expire,
    },
    {
        .name = "zpexpire",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 1,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Make members expire after a number of milliseconds.",
        .hint = members_hint_deadline,
        .run = members_run_expire,
    },
    {
        .name = "zexpireat",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 2,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS | UNIX_TIME,
        .summary = "Make members expire at a Unix time in seconds.",
        .hint = members_hint_deadline,
        .run = members_run_expire,
    },
    {
        .name = "zpexpireat",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 3,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = UNIX_TIME,
        .summary = "Make members expire at a Unix time in milliseconds.",
        .hint = members_hint_deadline,
        .run = members_run_expire,
    },
    {
        .name = "zpersist",
        .arity = -5,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 4,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Remove members' expiry.",
        .hint = members_hint_deadline,
        .run = members_run_persist,
    },
    {
        .name = "zttl",
        .arity = -5,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS,
        .summary = "Get the seconds until members expire.",
        .run = members_run_time,
    },
    {
        .name = "zpttl",
        .arity = -5,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get the milliseconds until members expire.",
        .run = members_run_time,
    },
    {0},
};
