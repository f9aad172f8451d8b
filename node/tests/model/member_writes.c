/* The moves that write to the members of one key. */
#include <inttypes.h>
#include <sys/param.h>

#include "node/tests/model/game.h"

#define EXACT_LIMIT (INT64_C(1) << 53)

static struct player *put(struct game *game, int id, struct score score)
{
    if (!subject_of(game)->exists)
        model_configure(&game->model, subject_of(game), settings_of(game));
    return model_set_score(&game->model, subject_of(game), id, score);
}

static struct score score_of(const struct standings *standings, int id)
{
    int place = model_place(standings, id);
    return place >= 0 ? standings->players[place].score : (struct score){0};
}

static int64_t rounded(int64_t number)
{
    return (int64_t)(double)number;
}

/* Small ones make ties, and those near the time make jobs. */
static struct score draw_score(struct game *game, const struct settings *settings, bool is_gain)
{
    static const int64_t extremes[] = {
        INT64_MIN,  INT64_MIN + 1, -EXACT_LIMIT - 1, INT32_MIN,     -1,       INT32_MAX,
        UINT32_MAX, EXACT_LIMIT,   EXACT_LIMIT + 1,  INT64_MAX - 1, INT64_MAX};
    struct score score = {0};
    for (int i = 0; i < MAX(settings->field_count, 1); i++) {
        score.fields[i] = is_gain ? draw(game, 4) - 1 : draw(game, game->scores);
        if (settings->field_count > 0 && one_in(game, 5))
            score.fields[i] = PICK(extremes);
    }
    if (settings->field_count == 0 && !is_gain && one_in(game, 6))
        score.fields[0] = game->model.time_ms + draw(game, 3) * draw(game, 2000);
    return score;
}

/* Returns false if the sum cannot be held exactly. */
static bool add_scores(const struct settings *settings, struct score *sum, struct score other)
{
    bool overflows = false;
    for (int i = 0; i < MODEL_MAX_FIELDS; i++)
        overflows |= __builtin_add_overflow(sum->fields[i], other.fields[i], &sum->fields[i]);
    return !overflows && (settings->field_count > 0 || rounded(sum->fields[0]) == sum->fields[0]);
}

/* ---- Scores ---- */

struct submission {
    enum {
        SET,
        INCR,
        BEST
    } mode;
    int id, data;
    struct score score;
    bool with_data, with_previous;
};

static struct submission say_submission(struct game *game, const struct settings *settings)
{
    static const char *const modes[] = {"SET", "INCR", "BEST"};
    struct submission it = {0};
    it.mode = settings->window_ms != 0 && !one_in(game, 8) ? INCR : draw(game, 3);
    it.id = one_in(game, 2) ? draw(game, game->ids) : draw_id(game, &subject_of(game)->current);
    it.score = draw_score(game, settings, it.mode == INCR);
    if (settings->field_count == 0 && it.mode != INCR && one_in(game, 16))
        it.score.fields[0] = EXACT_LIMIT - 1 + draw(game, 3);
    it.data = one_in(game, 2) ? 1 + draw(game, 999) : 0;
    it.with_data = one_in(game, 3);
    it.with_previous = one_in(game, 2);

    SAY("LB.SUBMIT %s %s", name_of(game), modes[it.mode]);
    print_score(&game->command, settings, it.score);
    SAY(" p%03d", it.id);
    if (it.data != 0) {
        SAY(" DATA");
        print_data(&game->command, it.data);
    }
    SAY("%s%s", it.with_data ? " WITHDATA" : "", it.with_previous ? " WITHPREVIOUS" : "");
    return it;
}

static void submit(struct game *game)
{
    struct model_key *key = subject_of(game);
    struct settings settings = settings_of(game);
    struct submission it = say_submission(game, &settings);
    int old_place = model_place(&key->current, it.id);
    struct score old = score_of(&key->current, it.id), score = it.score;
    if (!add_scores(&settings, &score, it.mode == INCR ? old : (struct score){0}) ||
        (settings.window_ms != 0 && it.mode != INCR) ||
        (it.mode == BEST && !key->exists && !settings.is_board)) {
        WANT("-");
        return;
    }
    if (old_place < 0 || it.mode != BEST || model_compare_scores(&settings, score, old) < 0) {
        struct player *player = put(game, it.id, score);
        player->data = it.data != 0 ? it.data : player->data;
    }
    if (settings.window_ms != 0)
        model_note_gain(&game->model, key, it.id, it.score.fields[0]);
    model_end_write(key);

    int place = model_place(&key->current, it.id);
    if (place < 0) {
        WANT("nil");
        return;
    }
    want_row(game, &settings, &key->current, place, ORDINAL, it.with_data, 2 * it.with_previous);
    if (it.with_previous && old_place < 0) {
        WANT("nil nil");
    } else if (it.with_previous) {
        WANT(":%d", old_place + 1);
        print_score(&game->expected, &settings, old);
    }
}

static void add_several(struct game *game)
{
    struct settings settings = settings_of(game);
    bool is_refused = settings.field_count > 0 || settings.window_ms != 0;
    bool only_old = subject_of(game)->exists && one_in(game, 6);
    int added = 0;
    SAY("ZADD %s%s", name_of(game), only_old ? " XX" : "");
    for (int left = 1 + draw(game, game->ids); left > 0; left--) {
        int id = draw(game, game->ids);
        struct score score = draw_score(game, &PLAIN_SET, false);
        SAY(" %" PRId64 " p%03d", score.fields[0], id);
        bool is_new = model_place(&subject_of(game)->current, id) < 0;
        if (!is_refused && !(is_new && only_old)) {
            put(game, id, score);
            added += is_new;
        }
    }
    if (is_refused)
        WANT("-");
    else
        WANT(":%d", added);
}

/* It rounds, as in Redis. */
static void increment(struct game *game)
{
    struct settings settings = settings_of(game);
    int id = draw_id(game, &subject_of(game)->current), amount = draw(game, 4) - 1;
    SAY(one_in(game, 2) ? "ZINCRBY %s %d p%03d" : "ZADD %s INCR %d p%03d", name_of(game), amount,
        id);
    if (settings.field_count > 0) {
        WANT("-");
        return;
    }
    struct score score = {{rounded(score_of(&subject_of(game)->current, id).fields[0] + amount)}};
    put(game, id, score);
    if (settings.window_ms != 0)
        model_note_gain(&game->model, subject_of(game), id, amount);
    print_score(&game->expected, &settings, score);
}

/* ---- Removals ---- */

static void remove_named(struct game *game)
{
    struct model_key *key = subject_of(game);
    bool everywhere = one_in(game, 2);
    int removed = 0;
    SAY("%s %s", everywhere ? "LB.REMOVE" : "ZREM", name_of(game));
    for (int left = 1 + draw(game, 2); left > 0; left--) {
        int id = draw_id(game, model_period(key, -draw(game, 2)));
        SAY(" p%03d", id);
        bool was_closed = everywhere && model_remove_from_closed(key, id);
        removed += model_remove(key, id) || was_closed;
    }
    WANT(":%d", removed);
}

static void remove_ranks(struct game *game)
{
    struct model_key *key = subject_of(game);
    int first = one_in(game, 2) ? 0 : draw(game, key->current.size + 1);
    int asked = 1 + draw(game, one_in(game, 4) ? 2 * game->ids : 3);
    int count = MIN(asked, key->current.size - first);
    SAY("ZREMRANGEBYRANK %s %d %d", name_of(game), first, first + asked - 1);
    WANT(":%d", count);
    while (count-- > 0)
        model_remove(key, player_at_rank(key, first)->id);
}

static void remove_scores(struct game *game)
{
    struct model_key *key = subject_of(game);
    int least = draw(game, game->scores), removed = 0;
    SAY("ZREMRANGEBYSCORE %s %d %d", name_of(game), least, least + 1);
    if (key->settings.field_count > 0) {
        WANT("-");
        return;
    }
    for (int place = key->current.size - 1; place >= 0; place--) {
        const struct player *player = &key->current.players[place];
        if (player->score.fields[0] == least || player->score.fields[0] == least + 1)
            removed += model_remove(key, player->id);
    }
    WANT(":%d", removed);
}

static void pop(struct game *game)
{
    struct model_key *key = subject_of(game);
    bool only_due = !one_in(game, 3);
    int asked = 1 + draw(game, 4), lease_ms = only_due && one_in(game, 2) ? 1 + draw(game, 900) : 0;
    SAY("%s %s %d", only_due ? "ZPOPDUE" : "ZPOPMIN", name_of(game), asked);
    if (lease_ms != 0)
        SAY(" LEASE %d", lease_ms);
    if (key->settings.field_count > 0 || (key->settings.window_ms != 0 && lease_ms != 0)) {
        WANT("-");
        return;
    }
    struct player taken[4];
    int count = 0;
    for (; count < MIN(asked, key->current.size); count++) {
        taken[count] = *player_at_rank(key, count);
        if (only_due && taken[count].score.fields[0] > game->model.time_ms)
            break;
    }
    WANT("*%d", 2 * count);
    for (int i = 0; i < count; i++) {
        WANT("p%03d %" PRId64, taken[i].id, taken[i].score.fields[0]);
        if (lease_ms != 0)
            put(game, taken[i].id, (struct score){{game->model.time_ms + lease_ms}});
        else
            model_remove(key, taken[i].id);
    }
}

/* ---- Deadlines ---- */

enum condition {
    ALWAYS,
    NX,
    XX,
    GT,
    LT
};

/* Returns what HEXPIRE would. */
static int set_deadline(struct game *game, int id, int64_t deadline_ms, enum condition condition)
{
    int place = model_place(&subject_of(game)->current, id);
    if (place < 0)
        return -2;
    struct player *player = &subject_of(game)->current.players[place];
    int64_t old_ms = player->deadline_ms != 0 ? player->deadline_ms : INT64_MAX;
    bool holds[] = {true, old_ms == INT64_MAX, old_ms != INT64_MAX, old_ms < deadline_ms,
                    deadline_ms < old_ms};
    if (!holds[condition])
        return 0;
    player->deadline_ms = deadline_ms;
    return deadline_ms <= game->model.time_ms && model_remove(subject_of(game), id) ? 2 : 1;
}

static void expire(struct game *game)
{
    static const char *const conditions[] = {"", " NX", " XX", " GT", " LT"};
    const struct model_key *key = subject_of(game);
    int64_t time_ms = game->model.time_ms, unit_ms = one_in(game, 2) ? 1 : 1000;
    int64_t life_ms = one_in(game, 10) ? 0 : draw(game, 4000);
    if (key->current.end_ms != 0 && !one_in(game, 4))
        life_ms = key->current.end_ms - time_ms + draw(game, 3) - 1;
    bool is_absolute = one_in(game, 2);
    int64_t number = (life_ms + (is_absolute ? time_ms : 0)) / unit_ms;
    enum condition condition = !one_in(game, 3) ? ALWAYS : draw(game, 5);
    int count = 1 + draw(game, one_in(game, 4) ? game->ids : 3);
    SAY("Z%sEXPIRE%s %s %" PRId64 "%s MEMBERS %d", unit_ms == 1 ? "P" : "", is_absolute ? "AT" : "",
        name_of(game), number, conditions[condition], count);
    if (key->settings.window_ms != 0)
        WANT("-");
    else
        WANT("*%d", count);
    while (count-- > 0) {
        int id = draw_id(game, &key->current);
        SAY(" p%03d", id);
        if (key->settings.window_ms == 0)
            WANT(":%d",
                 set_deadline(game, id, number * unit_ms + (is_absolute ? 0 : time_ms), condition));
    }
}

static void persist(struct game *game)
{
    struct standings *standings = &subject_of(game)->current;
    int id = draw_id(game, standings), place = model_place(standings, id);
    SAY("ZPERSIST %s MEMBERS 1 p%03d", name_of(game), id);
    WANT("*1 :%d", place < 0 ? -2 : standings->players[place].deadline_ms != 0 ? 1 : -1);
    if (place >= 0)
        standings->players[place].deadline_ms = 0;
}

void move_on_members(struct game *game)
{
    static game_move *const moves[] = {
        submit,        submit,      submit,      submit,    submit,       submit,
        submit,        add_several, add_several, increment, remove_named, remove_ranks,
        remove_scores, pop,         expire,      expire,    persist};
    (subject_of(game)->gain_count < MODEL_MAX_GAINS ? PICK(moves) : remove_named)(game);
    model_end_write(subject_of(game));
}
