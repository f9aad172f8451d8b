/* Commands that read members in no promised order: ZRANDMEMBER and ZSCAN. A sample is drawn by
 * rank, so every member is as likely as any other, whatever the set's form or history. */
#include <stdlib.h>

#include "node/commands/limits.h"
#include "node/commands/scan.h"
#include "node/commands/zset/access.h"

enum {
    /* With repeats, nothing in the data bounds the work. */
    MAX_DRAWS = 10000000
};

struct OPTIONS_LAYOUT sample_options {
    int64_t count; /* negative allows repeats */
};
OPTIONS_FIT(struct sample_options);

static bool parse_zrandmember(struct call *call, struct error *error)
{
    int64_t count = 1;
    if (call->argc > 2 && !parse_integer(call->argv[2], &count, error))
        return false;
    if (count == INT64_MIN)
        return error_set(error, 0,
                         "ERR value is out of range, value must between -9223372036854775807 and "
                         "9223372036854775807");
    if (call->argc > 4 || (call->argc == 4 && !argument_is(call->argv[3], "withscores")))
        return refuse_syntax(error);
    if (call->argc == 4 && llabs(count) > INT64_MAX / 2)
        return error_set(error, 0, "ERR value is out of range");
    struct sample_options *options = (void *)&call->options;
    options->count = count;
    return true;
}

static bool sample_needs_doubles(const struct call *call, size_t place)
{
    (void)place;
    return call->argc == 4;
}

static void reply_rank(struct call *call, const struct zset *set, size_t rank, enum entry_form form)
{
    struct zset_entry entry = zset_at(set, rank);
    keyspace_spend(call->database->keyspace, STEPS_PER_VISIT);
    reply_entry(call->reply, &entry, form);
}

static void draw_with_repeats(struct call *call, const struct zset *set, size_t count,
                              enum entry_form form)
{
    for (size_t i = 0; i < count && reply_is_wanted(call->reply); i++)
        reply_rank(call, set, random_below(&call->context->random, zset_size(set)), form);
}

/* The array of all ranks while it is being shuffled. Only places that were touched are stored, in a
 * table with linear probing, where they are random enough to be their own hashes. */
struct deck {
    struct card {
        uint32_t place_plus_1;
        uint32_t rank;
    } * cards;
    size_t capacity; /* a power of 2 */
};

static struct card *find_card(const struct deck *deck, uint32_t place)
{
    for (size_t slot = place;; slot++) {
        struct card *card = &deck->cards[slot & (deck->capacity - 1)];
        if (card->place_plus_1 == 0 || card->place_plus_1 == place + 1)
            return card;
    }
}

static uint32_t rank_at(const struct deck *deck, uint32_t place)
{
    const struct card *card = find_card(deck, place);
    return card->place_plus_1 != 0 ? card->rank : place;
}

/* The first `count` steps of a Fisher-Yates shuffle. */
static void draw_distinct(struct call *call, const struct zset *set, size_t count,
                          enum entry_form form)
{
    struct deck deck = {.capacity = (size_t)1 << (64 - __builtin_clzll(2 * count + 1))};
    if (!call_reserve(call, deck.capacity * sizeof *deck.cards))
        return;
    deck.cards = must_calloc(deck.capacity, sizeof *deck.cards);
    for (size_t i = 0; i < count && reply_is_wanted(call->reply); i++) {
        uint32_t left = (uint32_t)(zset_size(set) - i);
        uint32_t place = (uint32_t)random_below(&call->context->random, left);
        reply_rank(call, set, rank_at(&deck, place), form);
        uint32_t last = rank_at(&deck, left - 1);
        *find_card(&deck, place) = (struct card){place + 1, last};
    }
    free(deck.cards);
}

static void reply_sample(struct call *call, const struct zset *set, int64_t count)
{
    enum entry_form form = entry_form(call->reply, call->argc == 4);
    size_t size = zset_size(set);
    if (size == 0 || count >= (int64_t)size) {
        struct zset_cursor cursor = zset_walk(set, (struct zset_interval){0, size}, true);
        reply_entry_array(call->reply, size, form);
        reply_walk(call->reply, &cursor, form);
    } else if (count >= 0) {
        reply_entry_array(call->reply, (size_t)count, form);
        draw_distinct(call, set, (size_t)count, form);
    } else if (count >= -MAX_DRAWS) {
        reply_entry_array(call->reply, (size_t)-count, form);
        draw_with_repeats(call, set, (size_t)-count, form);
    } else {
        REPLY_ERRORF(call->reply, "ERR value is out of range, a sample has at most %d draws",
                     MAX_DRAWS);
    }
}

static void run_zrandmember(struct call *call)
{
    const struct sample_options *options = (const void *)&call->options;
    const struct zset *set = call_zset(call);
    if (call->argc > 2)
        reply_sample(call, set, options->count);
    else if (zset_size(set) > 0)
        draw_with_repeats(call, set, 1, ENTRY_MEMBER);
    else
        reply_null(call->reply);
}

const struct command zset_sample_commands[] = {
    {
        .name = "zrandmember",
        .arity = -2,
        .flags = COMMAND_READ | COMMAND_SCRIPT | COMMAND_RANDOM,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get members at random.",
        .parse = parse_zrandmember,
        .needs_doubles = sample_needs_doubles,
        .run = run_zrandmember,
    },
    {
        .name = "zscan",
        .arity = -3,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .price = PRICE_SCAN,
        .summary = "Go through a sorted set, a page at a time.",
        .parse = scan_parse,
        .needs_doubles = always_needs_doubles,
        .run = scan_run,
    },
    {0},
};
