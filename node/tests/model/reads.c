/* The moves that change nothing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "node/tests/model/game.h"

/* What a read's options ask for. */
struct view {
    const struct standings *standings;
    enum rank_style style;
    bool with_data;
};

static int64_t draw_period(struct game *game)
{
    const struct model_key *key = subject_of(game);
    if (key->closed_count > 0 && one_in(game, 2))
        return key->closed[draw(game, key->closed_count)].number -
               draw(game, 2) * key->current.number;
    return one_in(game, 2) ? 0 : draw(game, 2) * key->current.number + draw(game, 4) - 2;
}

static void say_period(struct game *game, int64_t period)
{
    if (period != 0 || one_in(game, 4))
        SAY(" PERIOD %" PRId64, period);
}

static struct view say_options(struct game *game, int64_t period)
{
    static const char *const styles[] = {"ORDINAL", "SHARED", "DENSE"};
    struct view view = {model_period(subject_of(game), period), draw(game, 3), one_in(game, 2)};
    if (view.style != ORDINAL || one_in(game, 2))
        SAY(" RANKS %s", styles[view.style]);
    say_period(game, period);
    SAY("%s", view.with_data ? " WITHDATA" : "");
    return view;
}

static void want_place(struct game *game, struct view view, int place)
{
    want_row(game, &subject_of(game)->settings, view.standings, place, view.style, view.with_data,
             0);
}

static void want_places(struct game *game, struct view view, int first, int end)
{
    end = MIN(end, view.standings->size);
    WANT("*%d", MAX(end - first, 0));
    for (int place = first; place < end; place++)
        want_place(game, view, place);
}

void move_to_list_rows(struct game *game, int64_t period)
{
    SAY("LB.TOP %s 0 1000 WITHDATA PERIOD %" PRId64, name_of(game), period);
    want_places(game, (struct view){model_period(subject_of(game), period), ORDINAL, true}, 0,
                1000);
}

static void top(struct game *game)
{
    int64_t period = draw_period(game);
    int offset = draw(game, model_period(subject_of(game), period)->size + 2),
        count = draw(game, 12);
    SAY("LB.TOP %s %d %d", name_of(game), offset, count);
    want_places(game, say_options(game, period), offset, offset + count);
}

static void around(struct game *game)
{
    int64_t period = draw_period(game);
    int id = draw_id(game, model_period(subject_of(game), period)), radius = draw(game, 5);
    SAY("LB.AROUND %s p%03d %d", name_of(game), id, radius);
    struct view view = say_options(game, period);
    int place = model_place(view.standings, id), first = place - radius, end = place + radius + 1;
    for (; first < 0; first++)
        end++;
    for (; end > view.standings->size; end--)
        first -= first > 0;
    if (place >= 0)
        want_places(game, view, first, end);
    else
        WANT("nil");
}

static void say_friends(struct game *game, const struct standings *standings, bool *named)
{
    if (one_in(game, 3)) {
        int name = draw(game, MODEL_KEYS);
        const struct standings *friends = &database_of(game)->keys[name].current;
        SAY(" FROM %s", model_key_names[name]);
        for (int place = 0; place < friends->size; place++)
            named[friends->players[place].id] = true;
        return;
    }
    SAY(" MEMBERS");
    for (int left = 1 + draw(game, 12); left > 0; left--) {
        int id = draw_id(game, standings);
        SAY(" p%03d", id);
        named[id] = true;
    }
}

static void members(struct game *game)
{
    bool is_relative = one_in(game, 2), named[MODEL_MAX_PLAYERS] = {false};
    SAY("LB.MEMBERS %s%s", name_of(game), is_relative ? " RELATIVE" : "");
    struct view view = say_options(game, draw_period(game));
    say_friends(game, view.standings, named);
    struct standings friends = {0};
    for (int place = 0; place < view.standings->size; place++) {
        if (named[view.standings->players[place].id])
            friends.players[friends.size++] = view.standings->players[place];
    }
    if (is_relative)
        view.standings = &friends;
    WANT("*%d", friends.size);
    for (int i = 0; i < friends.size; i++)
        want_place(game, view, model_place(view.standings, friends.players[i].id));
}

static void percentile(struct game *game)
{
    int64_t period = draw_period(game);
    const struct standings *standings = model_period(subject_of(game), period);
    int id = draw_id(game, standings), place = model_place(standings, id), worse = 0;
    SAY("LB.PERCENTILE %s p%03d", name_of(game), id);
    say_period(game, period);
    if (place < 0) {
        WANT("nil");
        return;
    }
    for (int i = 0; i < standings->size; i++)
        worse += model_compare_scores(&subject_of(game)->settings, standings->players[place].score,
                                      standings->players[i].score) < 0;
    double share = 100.0 * worse / standings->size;
    char text[32];
    int digits = 0;
    do
        (void)snprintf(text, sizeof text, "%.*f", digits++, share);
    while (strtod(text, NULL) != share);
    WANT("%s", text);
}

static void want_period(struct game *game, const struct standings *period)
{
    WANT("*4 :%" PRId64 " :%" PRId64, period->number, period->start_ms);
    if (period->end_ms != 0)
        WANT(":%" PRId64, period->end_ms);
    else
        WANT("nil");
    WANT(":%d", period->size);
}

void move_to_list_periods(struct game *game)
{
    const struct model_key *key = subject_of(game);
    SAY("LB.PERIODS %s", name_of(game));
    WANT("*%d", key->exists + key->closed_count);
    if (key->exists)
        want_period(game, &key->current);
    for (int i = key->closed_count - 1; i >= 0; i--)
        want_period(game, &key->closed[i]);
}

static void range(struct game *game)
{
    const struct model_key *key = subject_of(game);
    bool with_scores = one_in(game, 2), is_reversed = one_in(game, 2);
    int size = key->current.size, first = draw(game, size + 1), count = MIN(20, size - first);
    SAY("ZRANGE %s %d %d%s%s", name_of(game), first, first + 19, is_reversed ? " REV" : "",
        with_scores ? " WITHSCORES" : "");
    if (with_scores && key->settings.field_count > 0) {
        WANT("-");
        return;
    }
    WANT("*%d", count * (1 + with_scores));
    for (int rank = first; rank < first + count; rank++) {
        const struct player *player = player_at_rank(key, is_reversed ? size - 1 - rank : rank);
        WANT("p%03d", player->id);
        if (with_scores)
            print_score(&game->expected, &key->settings, player->score);
    }
}

static void rank(struct game *game)
{
    const struct model_key *key = subject_of(game);
    int id = draw_id(game, &key->current), place = model_place(&key->current, id);
    SAY("%s %s p%03d", key->settings.ascending[0] ? "ZRANK" : "ZREVRANK", name_of(game), id);
    if (place >= 0)
        WANT(":%d", place);
    else
        WANT("nil");
}

static void score(struct game *game)
{
    const struct model_key *key = subject_of(game);
    int id = draw_id(game, &key->current), place = model_place(&key->current, id);
    SAY("ZSCORE %s p%03d", name_of(game), id);
    if (key->settings.field_count > 0)
        WANT("-");
    else if (place >= 0)
        print_score(&game->expected, &key->settings, key->current.players[place].score);
    else
        WANT("nil");
}

static void count(struct game *game)
{
    const struct model_key *key = subject_of(game);
    int most = draw(game, game->scores), found = 0;
    SAY("ZCOUNT %s -inf %d", name_of(game), most);
    for (int place = 0; place < key->current.size; place++)
        found += key->current.players[place].score.fields[0] <= most;
    if (key->settings.field_count > 0)
        WANT("-");
    else
        WANT(":%d", found);
}

static void cardinality(struct game *game)
{
    SAY("ZCARD %s", name_of(game));
    WANT(":%d", subject_of(game)->current.size);
}

static void member_lives(struct game *game)
{
    const struct standings *standings = &subject_of(game)->current;
    int unit_ms = one_in(game, 2) ? 1 : 1000, count = 1 + draw(game, 4);
    SAY("%s %s MEMBERS %d", unit_ms == 1 ? "ZPTTL" : "ZTTL", name_of(game), count);
    WANT("*%d", count);
    while (count-- > 0) {
        int id = draw_id(game, standings), place = model_place(standings, id);
        int64_t deadline_ms = place >= 0 ? standings->players[place].deadline_ms : 0;
        SAY(" p%03d", id);
        if (deadline_ms != 0)
            WANT(":%" PRId64, (deadline_ms - game->model.time_ms + unit_ms - 1) / unit_ms);
        else
            WANT(":%d", place >= 0 ? -1 : -2);
    }
}

static void key_life(struct game *game)
{
    const struct model_key *key = subject_of(game);
    SAY("PEXPIRETIME %s", name_of(game));
    WANT(":%" PRId64, key->deadline_ms != 0 ? key->deadline_ms : key->exists ? -1 : -2);
}

void move_to_count_keys(struct game *game)
{
    int count = 0;
    for (int name = 0; name < MODEL_KEYS; name++)
        count += database_of(game)->keys[name].exists;
    SAY("DBSIZE");
    WANT(":%d", count);
}

void move_that_reads(struct game *game)
{
    static game_move *const moves[] = {
        top,   top,  around, members, members,     percentile,   move_to_list_periods,
        range, rank, score,  count,   cardinality, member_lives, key_life};
    PICK(moves)(game);
}
