/* Random LB and Z commands on one key, against a model that stamps each score with the time that it
 * was reached, sorts after every write, and finds ranks by counting. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "node/tests/both_forms.h"

enum {
    MAX_PLAYERS = 300,
    SEEDS = 12,
    STEPS = 400,
};

struct player {
    int id; /* its member is p and three digits, so members are in order of id */
    int score;
    int reached_at;
};

struct model {
    void **state;
    struct random random;
    int ids, scores; /* how many there are to draw from */
    int clock;
    bool created, ascending, ties_first;
    int cap;
    int size;
    struct player players[MAX_PLAYERS]; /* best first */
    struct buffer expected;
};

static const char *const styles[] = {"ORDINAL", "SHARED", "DENSE"};

static int draw(struct model *model, int bound)
{
    return (int)random_below(&model->random, (uint64_t)bound);
}

/* ---- The model ---- */

static bool beats(const struct model *model, int score, int other)
{
    return model->ascending ? score < other : score > other;
}

static int compare_players(const void *first, const void *second, void *argument)
{
    const struct model *model = argument;
    const struct player *a = first, *b = second;
    if (a->score != b->score)
        return beats(model, a->score, b->score) ? -1 : 1;
    if (model->ties_first)
        return a->reached_at - b->reached_at;
    return model->ascending ? a->id - b->id : b->id - a->id;
}

static void end_write(struct model *model)
{
    qsort_r(model->players, (size_t)model->size, sizeof(struct player), compare_players, model);
    if (model->cap > 0)
        model->size = MIN(model->size, model->cap);
}

static int place_of(const struct model *model, int id)
{
    int place = model->size - 1;
    while (place >= 0 && model->players[place].id != id)
        place--;
    return place;
}

static void set_score(struct model *model, int id, int score)
{
    int place = place_of(model, id);
    if (place < 0 || model->players[place].score != score)
        model->players[place < 0 ? model->size++ : place] =
            (struct player){id, score, ++model->clock};
}

static void remove_places(struct model *model, int first, int count)
{
    model->size -= count;
    memmove(&model->players[first], &model->players[first + count],
            (size_t)(model->size - first) * sizeof(struct player));
}

/* The player that ZRANGE has at `rank`. */
static struct player at_rank(const struct model *model, int rank)
{
    return model->players[model->ascending ? rank : model->size - 1 - rank];
}

/* ---- Replies ---- */

static void expect_player(struct model *model, struct player player)
{
    buffer_printf(&model->expected, " $4 p%03d $%d %d", player.id,
                  snprintf(NULL, 0, "%d", player.score), player.score);
}

static void expect_row(struct model *model, int place, int style)
{
    const struct player *players = model->players;
    int ranks[] = {place + 1, 1, 1};
    for (int i = 0; i < place; i++) {
        ranks[1] += players[i].score != players[place].score;
        ranks[2] += players[i].score != players[i + 1].score;
    }
    buffer_printf(&model->expected, " *3 :%d", ranks[style]);
    expect_player(model, players[place]);
}

static void expect_rows(struct model *model, int first, int end, int style)
{
    buffer_printf(&model->expected, " *%d", MAX(end - first, 0));
    for (int place = first; place < end; place++)
        expect_row(model, place, style);
}

/* Compares what was expected with the reply to the last command. */
static void check(struct model *model)
{
    buffer_append(&model->expected, "", 1);
    assert_received(client_of(model->state), model->expected.data + 1);
    model->expected.size = 0;
}

/* ---- Writes ---- */

static void create(struct model *model)
{
    bool ascending = draw(model, 2), ties_first = draw(model, 3) > 0;
    int cap = draw(model, 2) ? 1 + draw(model, model->ids) : 0;
    char words[32] = "";
    if (cap > 0)
        (void)snprintf(words, sizeof words, "CAP %d", cap);
    const char *reply = ask(model->state, "LB.CREATE b %s TIES %s %s", ascending ? "ASC" : "DESC",
                            ties_first ? "FIRST" : "MEMBER", words);
    bool same =
        ascending == model->ascending && ties_first == model->ties_first && cap == model->cap;
    assert_int_equal(*reply, !model->created || same ? '+' : '-');
    if (model->created)
        return;
    model->created = true;
    model->ascending = ascending;
    model->cap = cap;
    end_write(model);
    model->ties_first = ties_first;
    for (int place = 0; place < model->size; place++)
        model->players[place].reached_at = ++model->clock;
}

static void submit(struct model *model)
{
    static const char *const modes[] = {"SET", "INCR", "BEST"};
    int mode = draw(model, 3), id = draw(model, model->ids), place = place_of(model, id);
    int score = mode == 1 ? draw(model, 3) - 1 : draw(model, model->scores);
    const char *reply = ask(model->state, "LB.SUBMIT b %s %d p%03d", modes[mode], score, id);
    if (mode == 2 && !model->created && model->size == 0) {
        assert_non_null(strstr(reply, "-ERR BEST needs"));
        return;
    }
    if (place >= 0 && mode == 1)
        score += model->players[place].score;
    if (place < 0 || mode != 2 || beats(model, score, model->players[place].score))
        set_score(model, id, score);
    end_write(model);
    if (place_of(model, id) >= 0)
        expect_row(model, place_of(model, id), 0);
    else
        buffer_printf(&model->expected, " *-1");
    check(model);
}

static void add_several(struct model *model)
{
    struct buffer pairs = {0};
    for (int left = 1 + draw(model, model->ids / 2); left > 0; left--) {
        int id = draw(model, model->ids), score = draw(model, model->scores);
        buffer_printf(&pairs, " %d p%03d", score, id);
        set_score(model, id, score);
    }
    ask(model->state, "ZADD b%.*s", (int)pairs.size, pairs.data);
    buffer_release(&pairs);
}

static void increment(struct model *model)
{
    int id = draw(model, model->ids), place = place_of(model, id), amount = draw(model, 3) - 1;
    ask(model->state, "ZINCRBY b %d p%03d", amount, id);
    set_score(model, id, amount + (place >= 0 ? model->players[place].score : 0));
}

static void remove_one(struct model *model)
{
    int id = draw(model, model->ids);
    ask(model->state, "ZREM b p%03d", id);
    if (place_of(model, id) >= 0)
        remove_places(model, place_of(model, id), 1);
}

static void remove_several(struct model *model)
{
    int first = draw(model, 2) ? 0 : draw(model, model->size);
    int asked = 1 + draw(model, draw(model, 4) ? 3 : 2 * model->ids);
    int count = MIN(asked, model->size - first);
    if (first == 0)
        ask(model->state, "ZPOPMIN b %d", asked);
    else
        ask(model->state, "ZREMRANGEBYRANK b %d %d", first, first + asked - 1);
    remove_places(model, model->ascending ? first : model->size - first - count, count);
}

/* The result keeps some of the scores, changes some, adds members and leaves others out. */
static void store(struct model *model)
{
    struct buffer pairs = {0};
    for (int i = 0; i < model->ids; i++) {
        int id = model->ascending ? i : model->ids - 1 - i;
        int place = place_of(model, id), score = draw(model, model->scores);
        if (draw(model, 5) > 0) {
            score = place >= 0 && draw(model, 2) ? model->players[place].score : score;
            buffer_printf(&pairs, " %d p%03d", score, id);
            set_score(model, id, score);
        } else if (place >= 0) {
            remove_places(model, place, 1);
        }
    }
    end_write(model);
    ask(model->state, "DEL source\nZADD source%.*s", (int)pairs.size, pairs.data);
    ask(model->state, draw(model, 2) ? "ZUNIONSTORE b 1 source" : "ZRANGESTORE b source 0 -1");
    buffer_printf(&model->expected, " :%d", model->size);
    check(model);
    buffer_release(&pairs);
}

/* Each of these leaves the key as it was. */
static void travel(struct model *model)
{
    static const char *const trips[] = {
        "COPY b c\nRENAME c b",
        "ZUNIONSTORE b 1 b",
        "ZRANGESTORE b b 0 -1 REV",
        "COPY b c\nZREMRANGEBYSCORE b -inf inf\nZRANGESTORE b c 0 -1\nDEL c",
    };
    ask(model->state, "%s", trips[draw(model, COUNT_OF(trips))]);
}

static void load_snapshot(struct model *model)
{
    struct fake_cluster *cluster = *model->state;
    fake_send(client_of(model->state), "DEL source\n");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer skipped = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&skipped);
    fake_settle(cluster);
}

/* ---- Reads ---- */

static void check_order(struct model *model)
{
    ask(model->state, "ZRANGE b 0 -1 WITHSCORES\nEXISTS b");
    buffer_printf(&model->expected, " *%d", 2 * model->size);
    for (int rank = 0; rank < model->size; rank++)
        expect_player(model, at_rank(model, rank));
    buffer_printf(&model->expected, " :%d", model->created || model->size > 0);
    check(model);
}

static void check_pages(struct model *model, int style)
{
    int offset = draw(model, model->size + 2), count = draw(model, 12);
    int id = draw(model, model->ids), place = place_of(model, id), radius = draw(model, 5);
    ask(model->state, "LB.TOP b %d %d RANKS %s\nLB.AROUND b p%03d %d RANKS %s", offset, count,
        styles[style], id, radius, styles[style]);
    expect_rows(model, offset, MIN(offset + count, model->size), style);
    int first = place - radius, end = place + radius + 1;
    for (; first < 0; first++)
        end++;
    for (; end > model->size; end--)
        first -= first > 0;
    if (place >= 0)
        expect_rows(model, first, end, style);
    else
        buffer_printf(&model->expected, " *-1");
    check(model);
}

static void check_members(struct model *model, int style)
{
    struct buffer names = {0};
    bool named[MAX_PLAYERS] = {false};
    int present = 0;
    for (int left = 1 + draw(model, 20); left > 0; left--) {
        int id = draw(model, model->ids);
        buffer_printf(&names, " p%03d", id);
        present += !named[id] && place_of(model, id) >= 0;
        named[id] = true;
    }
    ask(model->state, "LB.MEMBERS b RANKS %s MEMBERS%.*s", styles[style], (int)names.size,
        names.data);
    buffer_printf(&model->expected, " *%d", present);
    for (int place = 0; place < model->size; place++) {
        if (named[model->players[place].id])
            expect_row(model, place, style);
    }
    check(model);
    buffer_release(&names);
}

static void check_percentile(struct model *model)
{
    int id = draw(model, model->ids), place = place_of(model, id), worse = 0;
    const char *reply = ask(model->state, "LB.PERCENTILE b p%03d", id);
    if (place < 0) {
        assert_string_equal(reply, "$-1\r\n");
        return;
    }
    for (int i = 0; i < model->size; i++)
        worse += beats(model, model->players[place].score, model->players[i].score);
    assert_true(strtod(strchr(reply, '\n'), NULL) == 100.0 * worse / model->size);
}

static void boards_agree_with_the_model(void **state)
{
    static void (*const writes[])(struct model *) = {
        submit,     submit,         submit, submit, submit,        add_several, increment,
        remove_one, remove_several, store,  travel, load_snapshot, create};
    struct fake_cluster *cluster = *state;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct model model = {.state = state, .random = {(uint64_t)seed}};
        model.ids = seed % 2 == 0 ? 8 : MAX_PLAYERS;
        model.scores = seed % 3 == 0 ? 50 : 3;
        ask(state, "FLUSHALL");
        for (int step = 0; step < STEPS; step++) {
            writes[draw(&model, COUNT_OF(writes))](&model);
            end_write(&model);
            check_order(&model);
            check_pages(&model, draw(&model, COUNT_OF(styles)));
            check_members(&model, draw(&model, COUNT_OF(styles)));
            check_percentile(&model);
            assert_int_equal(node_keyspace(cluster->node)->digest,
                             node_keyspace(cluster->replica)->digest);
        }
        buffer_release(&model.expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {IN_BOTH_FORMS(boards_agree_with_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
