/* The moves that write settings, or whole keys. */
#include <inttypes.h>
#include <string.h>

#include "node/tests/model/game.h"

enum {
    DAY_MS = 86400000
};

/* ---- Settings ---- */

static void say_order(struct game *game, struct settings *settings, bool may_have_fields)
{
    if (may_have_fields && one_in(game, 3)) {
        settings->field_count = 1 + draw(game, MODEL_MAX_FIELDS);
        SAY(" FIELDS %d", settings->field_count);
    }
    for (int i = 0; i == 0 || i < settings->field_count; i++) {
        settings->ascending[i] = one_in(game, 2);
        SAY(settings->ascending[i] ? " ASC" : " DESC");
    }
    settings->ties_first = one_in(game, 2);
    SAY(" TIES %s", settings->ties_first ? "FIRST" : "MEMBER");
}

static void say_schedule(struct game *game, struct settings *settings)
{
    static const struct schedule {
        const char *text;
        int64_t ms;
        int months;
        int64_t default_from_ms;
    } schedules[] = {{"1s", 1000, 0, 0},
                     {"2s", 2000, 0, 0},
                     {"5s", 5000, 0, 0},
                     {"1m", 60000, 0, 0},
                     {"2h", 7200000, 0, 0},
                     {"1d", DAY_MS, 0, 0},
                     {"1mo", 0, 1, 0},
                     {"3mo", 0, 3, 0},
                     {"1w", INT64_C(7) * DAY_MS, 0, INT64_C(4) * DAY_MS /* a Monday */}};
    /* 31 January 2024, 29 February 2024, and 30 March 2040, at odd times of day. */
    static const int64_t anchors[] = {1706659207, 1709251199, 2216721601};
    struct schedule schedule = one_in(game, 2) ? schedules[draw(game, 3)] : PICK(schedules);
    settings->every_ms = schedule.ms;
    settings->every_months = schedule.months;
    settings->from_ms = schedule.default_from_ms;
    SAY(" EVERY %s", schedule.text);
    if (one_in(game, 2)) {
        settings->from_ms = PICK(anchors) * 1000;
        SAY(" FROM %" PRId64, settings->from_ms / 1000);
    }
}

static void say_limits(struct game *game, struct settings *settings, bool has_cap, bool has_keep)
{
    if (has_cap)
        SAY(" CAP %d", settings->cap = 1 + draw(game, game->ids));
    if (has_keep)
        SAY(" KEEP %d", settings->keep = draw(game, 4));
}

static struct settings say_settings(struct game *game)
{
    static const int windows_s[] = {1, 3, 7, 60, 3600};
    struct settings settings = {.is_board = true, .keep = KEEP_ALL};
    bool has_window = one_in(game, 4);
    say_order(game, &settings, !has_window);
    if (has_window) {
        settings.window_ms = INT64_C(1000) * PICK(windows_s);
        SAY(" WINDOW %" PRId64 "s", settings.window_ms / 1000);
        return settings;
    }
    if (!one_in(game, 3))
        say_schedule(game, &settings);
    bool has_cap = one_in(game, 3);
    say_limits(game, &settings, has_cap, one_in(game, 3));
    return settings;
}

static bool are_same(const struct settings *a, const struct settings *b)
{
    return a->ties_first == b->ties_first && a->field_count == b->field_count &&
           memcmp(a->ascending, b->ascending, sizeof a->ascending) == 0 && a->cap == b->cap &&
           a->keep == b->keep && a->window_ms == b->window_ms && a->every_ms == b->every_ms &&
           a->every_months == b->every_months && a->from_ms == b->from_ms;
}

static bool takes_any_double(const struct settings *settings)
{
    return settings->field_count == 0 && settings->window_ms == 0;
}

static void create(struct game *game)
{
    struct model_key *key = subject_of(game);
    SAY("LB.CREATE %s", name_of(game));
    struct settings settings = say_settings(game);
    if (key->settings.is_board) {
        WANT("%s", are_same(&settings, &key->settings) ? "+OK" : "-");
    } else if (key->exists && !takes_any_double(&settings)) {
        WANT("-");
    } else {
        model_configure(&game->model, key, settings);
        WANT("+OK");
    }
}

void move_to_define(struct game *game)
{
    int prefix = draw(game, MODEL_PREFIXES);
    SAY("LB.DEFINE %s", model_prefixes[prefix]);
    database_of(game)->definitions[prefix] = say_settings(game);
    WANT("+OK");
}

static void undefine(struct game *game)
{
    int prefix = draw(game, MODEL_PREFIXES);
    SAY("LB.UNDEFINE %s", model_prefixes[prefix]);
    WANT(":%d", database_of(game)->definitions[prefix].is_board);
    database_of(game)->definitions[prefix].is_board = false;
}

static void alter_limits(struct game *game, bool has_cap, bool has_keep)
{
    struct settings settings = subject_of(game)->settings;
    SAY("LB.ALTER %s", name_of(game));
    say_limits(game, &settings, has_cap, has_keep);
    bool is_allowed = settings.is_board && settings.window_ms == 0;
    if (is_allowed)
        subject_of(game)->settings = settings;
    WANT("%s", is_allowed ? "+OK" : "-");
    model_end_write(subject_of(game));
}

static void alter(struct game *game)
{
    int which = 1 + draw(game, 3);
    alter_limits(game, which & 1, which & 2);
}

void move_to_keep_fewer(struct game *game)
{
    alter_limits(game, false, true);
}

static void reset(struct game *game)
{
    struct model_key *key = subject_of(game);
    SAY("LB.RESET %s", name_of(game));
    struct settings settings = settings_of(game);
    if (!settings.is_board || settings.window_ms != 0) {
        WANT("-");
        return;
    }
    if (!key->exists)
        model_configure(&game->model, key, settings);
    model_reset(&game->model, key);
    WANT(":%" PRId64, key->current.number);
}

/* ---- STORE ---- */

/* Unchanged scores keep their places, and other ties follow in the order of `result`. */
static void replace_members(struct game *game, const struct standings *result, bool is_ascending)
{
    struct model_key *key = subject_of(game);
    for (int place = key->current.size - 1; place >= 0; place--) {
        if (model_place(result, key->current.players[place].id) < 0)
            model_remove(key, key->current.players[place].id);
    }
    for (int i = 0; i < result->size; i++) {
        const struct player *from =
            &result->players[is_ascending == key->settings.ascending[0] ? i : result->size - 1 - i];
        struct player *player = model_set_score(&game->model, key, from->id, from->score);
        player->data = 0;
        player->deadline_ms = 0;
    }
    key->deadline_ms = 0;
}

static void store(struct game *game)
{
    struct model_key *key = subject_of(game);
    int name = draw(game, MODEL_KEYS);
    const struct model_key *source = &database_of(game)->keys[name];
    bool is_union = one_in(game, 2);
    SAY(is_union ? "ZUNIONSTORE %s 1 %s" : "ZRANGESTORE %s %s 0 -1", name_of(game),
        model_key_names[name]);
    struct settings settings =
        key->settings.is_board ? key->settings : model_definition(database_of(game), game->name);
    if (source->settings.field_count > 0 || !takes_any_double(&settings)) {
        WANT("-");
        return;
    }
    static struct model_key result;
    result.current = source->current;
    result.settings = is_union ? PLAIN_SET : source->settings;
    model_end_write(&result);
    if (!key->settings.is_board) {
        model_delete(key);
        if (result.current.size > 0)
            model_configure(&game->model, key, settings);
    }
    replace_members(game, &result.current, result.settings.ascending[0]);
    model_end_write(key);
    WANT(":%d", key->current.size);
}

/* ---- Whole keys ---- */

static void rename_key(struct game *game)
{
    int name = draw(game, MODEL_KEYS);
    SAY("RENAME %s %s", name_of(game), model_key_names[name]);
    WANT("%s", subject_of(game)->exists ? "+OK" : "-");
    if (subject_of(game)->exists && name != game->name) {
        database_of(game)->keys[name] = *subject_of(game);
        model_delete(subject_of(game));
    }
}

static void copy(struct game *game)
{
    int database = draw(game, MODEL_DATABASES), name = draw(game, MODEL_KEYS);
    struct model_key *target = &game->model.databases[database].keys[name];
    bool replaces = one_in(game, 2);
    SAY("COPY %s %s DB %d%s", name_of(game), model_key_names[name], database,
        replaces ? " REPLACE" : "");
    if (target == subject_of(game)) {
        WANT("-");
        return;
    }
    bool is_copied = subject_of(game)->exists && (replaces || !target->exists);
    if (is_copied)
        *target = *subject_of(game);
    WANT(":%d", is_copied);
}

static void move(struct game *game)
{
    int database = (game->database + 1) % MODEL_DATABASES;
    struct model_key *target = &game->model.databases[database].keys[game->name];
    bool is_moved = subject_of(game)->exists && !target->exists;
    SAY("MOVE %s %d", name_of(game), database);
    WANT(":%d", is_moved);
    if (is_moved) {
        *target = *subject_of(game);
        model_delete(subject_of(game));
    }
}

static void delete_key(struct game *game)
{
    SAY("DEL %s", name_of(game));
    WANT(":%d", subject_of(game)->exists);
    model_delete(subject_of(game));
}

static void expire(struct game *game)
{
    int life_ms = 1 + draw(game, 20000);
    SAY("PEXPIRE %s %d", name_of(game), life_ms);
    WANT(":%d", subject_of(game)->exists);
    if (subject_of(game)->exists)
        subject_of(game)->deadline_ms = game->model.time_ms + life_ms;
}

static void flush(struct game *game)
{
    bool is_all = one_in(game, 3);
    SAY(is_all ? "FLUSHALL" : "FLUSHDB");
    WANT("+OK");
    for (int database = 0; database < MODEL_DATABASES; database++) {
        for (int name = 0; name < MODEL_KEYS && (is_all || database == game->database); name++)
            model_delete(&game->model.databases[database].keys[name]);
    }
}

void move_on_keys(struct game *game)
{
    static game_move *const moves[] = {
        create, create, move_to_define, undefine, alter, reset,      reset,  reset,
        store,  store,  rename_key,     copy,     move,  delete_key, expire, delete_key};
    (one_in(game, 60) ? flush : PICK(moves))(game);
    model_end_write(subject_of(game));
}
