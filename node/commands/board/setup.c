/* The LB commands that set and show the settings of boards and of definitions. */
#include <stdlib.h>
#include <sys/param.h>

#include "node/commands/board/settings.h"
#include "node/commands/board/view.h"
#include "node/commands/limits.h"
#include "node/keyspace/definitions.h"
#include "node/keyspace/periods.h"

/* For a call that has been parsed. */
static void read_settings(const struct call *call, struct board_settings *settings)
{
    struct error unused;
    (void)board_settings_parse(call, settings, &unused);
}

/* ---- LB.CREATE, LB.ALTER and LB.INFO ---- */

static bool parse_create(struct call *call, struct error *error)
{
    struct board_settings settings;
    return board_settings_parse(call, &settings, error);
}

static void run_create(struct call *call)
{
    struct board_settings settings;
    read_settings(call, &settings);
    struct board board =
        settings.given == 0 ? definition_for(call->database, call->argv[1]) : settings.board;
    board.created = true;
    const struct board_extras *extras = board_extras(board);
    const struct key *key = call_key(call);
    if (key != NULL && key_board(key).created) {
        if (board_settings_are_equal(key_board(key), board))
            run_ok(call);
        else
            reply_error(call->reply,
                        "ERR the board exists with other settings; LB.INFO shows them");
    } else if (key != NULL && (extras->window_ms != 0 || extras->field_count != 0)) {
        reply_error(call->reply, "ERR a board with a WINDOW or FIELDS cannot take over the scores "
                                 "of a sorted set; it must start empty");
    } else {
        sorted_set_make_board(call->database, call->argv[1], board);
        run_ok(call);
    }
}

static bool parse_alter(struct call *call, struct error *error)
{
    struct board_settings settings;
    if (!board_settings_parse(call, &settings, error))
        return false;
    return (settings.given != 0 && (settings.given & ~(SETTING_CAP | SETTING_KEEP)) == 0) ||
           error_set(error, 0, "ERR LB.ALTER takes CAP, KEEP or both; other settings are fixed");
}

static void run_alter(struct call *call)
{
    struct board_settings settings;
    read_settings(call, &settings);
    struct key *key = call_key(call);
    if (key == NULL || !key_board(key).created) {
        reply_error(call->reply, NOT_A_BOARD);
        return;
    }
    const struct board_extras *extras = key_extras(key);
    if (extras->window_ms != 0) {
        reply_error(call->reply, "ERR a board with a WINDOW takes neither CAP nor KEEP");
        return;
    }
    uint32_t cap = (settings.given & SETTING_CAP) != 0 ? settings.board.cap : key_board(key).cap;
    int64_t keep_below =
        (settings.given & SETTING_KEEP) != 0 ? settings.extras.keep_below : extras->keep_below;
    if (cap != key_board(key).cap || keep_below != extras->keep_below)
        board_alter(call->database, key, cap, keep_below);
    run_ok(call);
}

static void run_info(struct call *call)
{
    const struct key *key = call_key(call);
    struct board_view view = call_board_view(call);
    if (key != NULL)
        reply_board_settings(call->reply, key_board(key), &view.size);
    else
        reply_null_array(call->reply);
}

/* ---- LB.DEFINE, LB.UNDEFINE and LB.DEFINITIONS ---- */

static bool parse_define(struct call *call, struct error *error)
{
    if (call->argv[1].size > DEFINITION_MAX_PREFIX)
        return error_set(error, 0, "ERR a prefix may have at most %d bytes", DEFINITION_MAX_PREFIX);
    return parse_create(call, error);
}

static void run_define(struct call *call)
{
    struct board_settings settings;
    read_settings(call, &settings);
    definition_put(call->database, call->argv[1], settings.board);
    run_ok(call);
}

static void run_undefine(struct call *call)
{
    reply_integer(call->reply, definition_remove(call->database, call->argv[1]));
}

struct definition {
    struct slice prefix;
    struct board board;
};

struct definition_list {
    struct definition *items; /* NULL while they are only counted */
    size_t count;
};

static void list_definition(void *argument, struct slice prefix, struct board board)
{
    struct definition_list *list = argument;
    if (list->items != NULL)
        list->items[list->count] = (struct definition){prefix, board};
    list->count++;
}

static int compare_prefixes(const void *first, const void *second)
{
    struct slice a = ((const struct definition *)first)->prefix;
    struct slice b = ((const struct definition *)second)->prefix;
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static void run_definitions(struct call *call)
{
    struct definition_list list = {0};
    definitions_visit(call->database, list_definition, &list);
    if (!call_reserve(call, 2 * list.count * sizeof *list.items)) /* the sort may take a copy */
        return;
    list = (struct definition_list){.items = must_malloc((list.count + 1) * sizeof *list.items)};
    definitions_visit(call->database, list_definition, &list);
    qsort(list.items, list.count, sizeof *list.items, compare_prefixes);
    reply_array(call->reply, list.count);
    for (size_t i = 0; i < list.count && reply_is_wanted(call->reply); i++) {
        reply_array(call->reply, 2);
        reply_bulk(call->reply, list.items[i].prefix);
        reply_board_settings(call->reply, list.items[i].board, NULL);
    }
    free(list.items);
}

const struct command board_setup_commands[] = {
    {
        .name = "lb.create",
        .arity = -2,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 0,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Make a leaderboard, or turn a sorted set into one.",
        .parse = parse_create,
        .run = run_create,
    },
    {
        .name = "lb.alter",
        .arity = -2,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = BOARD_CODES + 4,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Change a leaderboard's cap, or how many closed periods it keeps.",
        .parse = parse_alter,
        .run = run_alter,
    },
    {
        .name = "lb.info",
        .arity = -2,
        .new_options = "PERIOD",
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .variant = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get a leaderboard's settings and size.",
        .needs_time = other_period_needs_time,
        .parse = parse_period_option,
        .run = run_info,
    },
    {
        .name = "lb.define",
        .arity = -2,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 2,
        .since = 2,
        .summary = "Give settings to every new sorted set whose name has a prefix.",
        .parse = parse_define,
        .run = run_define,
    },
    {
        .name = "lb.undefine",
        .arity = 2,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = BOARD_CODES + 3,
        .since = 2,
        .summary = "Remove a prefix's definition.",
        .run = run_undefine,
    },
    {
        .name = "lb.definitions",
        .arity = 1,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .since = 2,
        .summary = "List the database's definitions, by prefix.",
        .run = run_definitions,
    },
    {0},
};
