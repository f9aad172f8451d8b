#include "node/commands/zset/window.h"

#include <math.h>

#include "node/keyspace/boards.h"
#include "node/keyspace/rows.h"
#include "node/keyspace/sorted_set.h"

bool window_accepts_slowly(struct call *call, const struct key *key, bool increments, double score)
{
    if (board_extras(sorted_set_settings_at(call->database, call->argv[1], key))->window_ms == 0)
        return true;
    if (!increments || score != floor(score))
        reply_error(call->reply, WINDOW_TAKES_INCREMENTS);
    else if (fabs(score) > (double)WINDOW_MAX_GAIN)
        reply_error(call->reply, WINDOW_GAIN_TOO_LARGE);
    else
        return true;
    return false;
}

static bool flags_allow(const struct key *key, struct slice member, double amount, unsigned flags)
{
    if ((flags & (ZSET_NX | ZSET_XX | ZSET_GT | ZSET_LT)) == 0)
        return true;
    if (!sorted_set_type.has_member(key, member))
        return (flags & ZSET_XX) == 0;
    return (flags & ZSET_NX) == 0 && ((flags & ZSET_GT) == 0 || amount > 0) &&
           ((flags & ZSET_LT) == 0 || amount < 0);
}

void window_increment(struct call *call, struct key *key, struct slice member, double amount,
                      unsigned flags)
{
    if (!flags_allow(key, member, amount, flags)) {
        reply_null(call->reply);
        return;
    }
    struct zset_change change = row_add_in_window(call->database, key, member, (int64_t)amount);
    if (change.outcome == ZSET_SKIPPED)
        reply_error(call->reply, WINDOW_GAIN_TOO_LARGE);
    else if (change.outcome == ZSET_FULL)
        reply_error(call->reply, "ERR the sorted set is full");
    else
        reply_double(call->reply, change.new_score);
}
