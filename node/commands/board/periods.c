/* The LB commands that close, list and go through a board's periods. */
#include "node/keyspace/periods.h"

#include "node/commands/board/settings.h"
#include "node/commands/board/view.h"
#include "node/keyspace/definitions.h"

static void run_reset(struct call *call)
{
    struct database *database = call->database;
    struct key *key = call_key(call);
    struct board board = key != NULL ? key_board(key) : definition_for(database, call->argv[1]);
    if (!board.created) {
        reply_error(call->reply, NOT_A_BOARD);
    } else if (board_extras(board)->window_ms != 0) {
        reply_error(call->reply, "ERR a board with a WINDOW has no periods");
    } else {
        key = period_close(database, sorted_set_open(database, call->argv[1], key));
        reply_integer(call->reply, key_extras(key)->period);
    }
}

static void reply_period(struct reply *reply, struct period period)
{
    reply_array(reply, 4);
    reply_integer(reply, period.number);
    reply_integer(reply, period.start_ms);
    if (period.end_ms != 0)
        reply_integer(reply, period.end_ms);
    else
        reply_null(reply);
    reply_integer(reply, (int64_t)key_count(period.rows));
}

static void run_periods(struct call *call)
{
    struct database *database = call->database;
    const struct key *key = call_key(call);
    if (key == NULL) {
        reply_array(call->reply, 0);
        return;
    }
    struct part_list closed = periods_closed(database, key);
    keyspace_spend_on(database->keyspace, 2 * closed.count, 0);
    reply_array(call->reply, closed.count + 1);
    reply_period(call->reply, period_find(database, key, 0));
    for (size_t place = closed.count; place-- > 0 && reply_is_wanted(call->reply);)
        reply_period(call->reply, period_find(database, key, part_list_number(closed, place)));
}

/* Its work is members times periods, which is more than the data bounds. */
static void run_remove(struct call *call)
{
    struct allowance *left = &call->database->keyspace->left;
    struct key *key = call_key(call);
    int64_t removed = 0;
    for (size_t at = 2; key != NULL && at < call->argc; at++) {
        prefetch_members(call, &key->zset, ZSET_HINT_REMOVE, 2, at);
        bool was_current = sorted_set_remove(call->database, key, call->argv[at]);
        removed += periods_remove_member(call->database, key, call->argv[at]) || was_current;
        if (left->steps < 0) {
            left->stop = STOP_WORK;
            return;
        }
    }
    if (key != NULL)
        sorted_set_drop_if_empty(call->database, key);
    reply_integer(call->reply, removed);
}

const struct command board_period_commands[] = {
    {
        .name = "lb.reset",
        .arity = 2,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 5,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Close a leaderboard's current period, and get the new one's number.",
        .run = run_reset,
    },
    {
        .name = "lb.periods",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "List a leaderboard's periods, newest first.",
        .needs_time = period_has_ended,
        .run = run_periods,
    },
    {
        .name = "lb.remove",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_STOPS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 6,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Remove members from all of a leaderboard's periods.",
        .run = run_remove,
    },
    {0},
};
