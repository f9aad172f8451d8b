/* Sorted-set commands that select a range. They share one parser, which a command steers by saying
 * what its name has already decided, and one walk. */
#include "node/commands/families.h"
#include "node/commands/zset_access.h"

enum {
    FIRST_BOUND = 2, /* its place in argv; the second follows */
};

/* The words that a command still takes after its bounds, beside WITHSCORES and LIMIT. */
enum range_choices {
    MAY_CHOOSE_BY = 1 << 0,
    MAY_REVERSE = 1 << 1,
};

struct OPTIONS_LAYOUT range_options {
    struct zset_range range; /* without the text of member bounds, which range_of() adds */
    bool with_scores;
};
OPTIONS_FIT(struct range_options);

static bool parse_score_bound(struct slice text, struct zset_score_bound *bound)
{
    bound->exclusive = text.size > 0 && text.data[0] == '(';
    if (bound->exclusive)
        text = (struct slice){text.data + 1, text.size - 1};
    return resp_parse_bound(text, &bound->score);
}

static bool parse_member_bound(struct slice text, struct zset_member_bound *bound)
{
    if (text.size == 0)
        return false;
    char mark = text.data[0];
    if (mark == '[' || mark == '(') {
        bound->kind = mark == '[' ? ZSET_INCLUSIVE : ZSET_EXCLUSIVE;
        return true;
    }
    bound->kind = mark == '-' ? ZSET_LOWEST : ZSET_HIGHEST;
    return (mark == '-' || mark == '+') && (text.size == 1 || text.data[1] == '\0');
}

/* A reversed range by score or by member names its upper bound first. */
static struct slice bound_text(const struct call *call, const struct zset_range *range, bool upper)
{
    return call->argv[FIRST_BOUND + (upper != range->reverse)];
}

static bool parse_bounds(const struct call *call, struct zset_range *range, struct error *error)
{
    if (range->by == ZSET_BY_RANK)
        return parse_integer(call->argv[FIRST_BOUND], &range->rank.start, error) &&
               parse_integer(call->argv[FIRST_BOUND + 1], &range->rank.stop, error);

    struct slice min = bound_text(call, range, false);
    struct slice max = bound_text(call, range, true);
    if (range->by == ZSET_BY_SCORE)
        return (parse_score_bound(min, &range->score.min) &&
                parse_score_bound(max, &range->score.max)) ||
               error_set(error, 0, "ERR min or max is not a float");
    return (parse_member_bound(min, &range->member.min) &&
            parse_member_bound(max, &range->member.max)) ||
           error_set(error, 0, "ERR min or max not valid string range item");
}

static bool parse_words(const struct call *call, struct range_options *options, unsigned choices,
                        struct error *error)
{
    struct zset_range *range = &options->range;
    for (size_t at = FIRST_BOUND + 2; at < call->argc; at++) {
        struct slice word = call->argv[at];
        if (argument_is(word, "withscores")) {
            options->with_scores = true;
        } else if (argument_is(word, "limit") && at + 2 < call->argc) {
            range->limited = true;
            if (!parse_integer(call->argv[at + 1], &range->offset, error) ||
                !parse_integer(call->argv[at + 2], &range->count, error))
                return false;
            at += 2;
        } else if ((choices & MAY_REVERSE) != 0 && argument_is(word, "rev")) {
            range->reverse = true;
            choices &= ~MAY_REVERSE;
        } else if ((choices & MAY_CHOOSE_BY) != 0 && argument_is(word, "byscore")) {
            range->by = ZSET_BY_SCORE;
            choices &= ~MAY_CHOOSE_BY;
        } else if ((choices & MAY_CHOOSE_BY) != 0 && argument_is(word, "bylex")) {
            range->by = ZSET_BY_MEMBER;
            choices &= ~MAY_CHOOSE_BY;
        } else {
            return refuse_syntax(error);
        }
    }
    return true;
}

static bool parse_range(struct call *call, int by, bool reverse, unsigned choices,
                        struct error *error)
{
    struct range_options *options = (void *)&call->options;
    *options = (struct range_options){.range = {.by = by, .reverse = reverse}};
    if (!parse_words(call, options, choices, error))
        return false;

    struct zset_range *range = &options->range;
    if (range->by == ZSET_BY_RANK && range->limited) {
        if (range->count != -1)
            return error_set(error, 0,
                             "ERR syntax error, LIMIT is only supported in combination with either "
                             "BYSCORE or BYLEX");
        range->limited = false; /* Redis lets this one through, and ignores its offset */
    }
    if (range->by == ZSET_BY_MEMBER && options->with_scores)
        return error_set(error, 0,
                         "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
    return parse_bounds(call, range, error);
}

static bool parse_zrange(struct call *call, struct error *error)
{
    return parse_range(call, ZSET_BY_RANK, false, MAY_CHOOSE_BY | MAY_REVERSE, error);
}

static bool parse_zrevrange(struct call *call, struct error *error)
{
    return parse_range(call, ZSET_BY_RANK, true, 0, error);
}

static bool parse_zcount(struct call *call, struct error *error)
{
    return parse_range(call, ZSET_BY_SCORE, false, 0, error);
}

static size_t hint_range(const struct call *call, struct zset_hint *hints)
{
    const struct range_options *options = (const void *)&call->options;
    if (options->range.by != ZSET_BY_SCORE)
        return 0;
    hints[0] = (struct zset_hint){.kind = ZSET_HINT_BOUND, .score = options->range.score.min.score};
    hints[1] = (struct zset_hint){.kind = ZSET_HINT_BOUND, .score = options->range.score.max.score};
    return 2;
}

static void attach_text(struct zset_member_bound *bound, struct slice text)
{
    bound->member = text.data + 1;
    bound->size = text.size - 1;
}

static struct zset_range range_of(const struct call *call)
{
    const struct range_options *options = (const void *)&call->options;
    struct zset_range range = options->range;
    if (range.by == ZSET_BY_MEMBER) {
        attach_text(&range.member.min, bound_text(call, &range, false));
        attach_text(&range.member.max, bound_text(call, &range, true));
    }
    return range;
}

static void reply_entries(struct reply *reply, struct zset_cursor *cursor, size_t count,
                          bool with_scores)
{
    if (!reply_is_wanted(reply))
        return;
    bool nested = reply->version == RESP3;
    resp_write_array(reply->out, with_scores && !nested ? 2 * count : count);
    struct zset_entry entry;
    while (zset_next(cursor, &entry)) {
        struct slice member = {entry.member, entry.size};
        if (with_scores)
            resp_write_scored(reply->out, reply->version, nested, member, entry.score);
        else
            resp_write_bulk(reply->out, member);
    }
}

static void run_range(struct call *call)
{
    const struct range_options *options = (const void *)&call->options;
    const struct zset *set = call_zset(call);
    if (set == NULL)
        return;
    struct zset_range range = range_of(call);
    struct zset_cursor cursor;
    size_t count = zset_resolve(set, &range, &cursor).count;
    reply_entries(call->reply, &cursor, count, options->with_scores);
}

static void run_count(struct call *call)
{
    const struct zset *set = call_zset(call);
    if (set == NULL)
        return;
    struct zset_range range = range_of(call);
    reply_integer(call->reply, (int64_t)zset_resolve(set, &range, NULL).count);
}

const struct command zset_range_commands[] = {
    {
        .name = "zrange",
        .arity = -4,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the members in a range of ranks, scores or members.",
        .parse = parse_zrange,
        .hint = hint_range,
        .run = run_range,
    },
    {
        .name = "zrevrange",
        .arity = -4,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the members in a range of ranks, highest score first.",
        .parse = parse_zrevrange,
        .run = run_range,
    },
    {
        .name = "zcount",
        .arity = 4,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Count the members in a range of scores.",
        .parse = parse_zcount,
        .hint = hint_range,
        .run = run_count,
    },
    {0},
};
