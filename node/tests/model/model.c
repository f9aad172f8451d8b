#include "node/tests/model/model.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

const char *const model_key_names[MODEL_KEYS] = {"b", "a", "ab1", "abc"};
const char *const model_prefixes[MODEL_PREFIXES] = {"a", "ab", "abc"};

/* ---- Order ---- */

int model_compare_scores(const struct settings *settings, struct score first, struct score second)
{
    for (int i = 0; i < MODEL_MAX_FIELDS; i++) {
        if (first.fields[i] != second.fields[i])
            return (first.fields[i] < second.fields[i]) == settings->ascending[i] ? -1 : 1;
    }
    return 0;
}

static int compare_players(const void *first, const void *second, void *argument)
{
    const struct settings *settings = argument;
    const struct player *a = first, *b = second;
    int order = model_compare_scores(settings, a->score, b->score);
    if (order != 0)
        return order;
    if (settings->ties_first)
        return (int)(a->reached_at - b->reached_at);
    return settings->ascending[0] ? a->id - b->id : b->id - a->id;
}

int model_place(const struct standings *standings, int id)
{
    int place = standings->size - 1;
    while (place >= 0 && standings->players[place].id != id)
        place--;
    return place;
}

/* ---- Schedules ---- */

static bool has_schedule(const struct settings *settings)
{
    return settings->every_ms != 0 || settings->every_months != 0;
}

/* Boundary 0 is FROM. A month that lacks its day ends on its last. */
static int64_t boundary_ms(const struct settings *settings, int64_t boundary)
{
    if (settings->every_months == 0)
        return settings->from_ms + boundary * settings->every_ms;
    struct tm date;
    gmtime_r(&(time_t){settings->from_ms / 1000}, &date);
    date.tm_mon += (int)boundary * settings->every_months;
    struct tm last_day = {.tm_year = date.tm_year, .tm_mon = date.tm_mon + 1, .tm_mday = 0};
    timegm(&last_day);
    date.tm_mday = MIN(date.tm_mday, last_day.tm_mday);
    return timegm(&date) * 1000;
}

/* The last that is not after that time, by bisection. */
static int64_t boundary_at(const struct settings *settings, int64_t time_ms)
{
    int64_t high = settings->every_months != 0 ? 1 << 14 : INT64_C(1) << 32, low = -high;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(boundary_ms(settings, middle) <= time_ms ? &low : &high) = middle;
    }
    return low;
}

static void enter_period(struct model_key *key, int64_t time_ms)
{
    int64_t boundary = boundary_at(&key->settings, time_ms);
    key->current.start_ms = boundary_ms(&key->settings, boundary);
    key->current.end_ms = boundary_ms(&key->settings, boundary + 1);
}

/* ---- Keys ---- */

struct settings model_definition(const struct model_database *database, int name)
{
    struct settings settings = PLAIN_SET;
    for (int i = 0; i < MODEL_PREFIXES; i++) {
        const char *prefix = model_prefixes[i];
        if (database->definitions[i].is_board &&
            strncmp(model_key_names[name], prefix, strlen(prefix)) == 0)
            settings = database->definitions[i];
    }
    return settings;
}

void model_delete(struct model_key *key)
{
    key->exists = false;
    key->settings = PLAIN_SET;
    key->deadline_ms = key->current.start_ms = key->current.end_ms = 0;
    key->current.size = key->closed_count = key->gain_count = 0;
    key->current.number = 1;
}

void model_configure(struct model *model, struct model_key *key, struct settings settings)
{
    key->exists = true;
    key->settings = settings;
    key->settings.ties_first = false;
    qsort_r(key->current.players, (size_t)key->current.size, sizeof(struct player), compare_players,
            &key->settings);
    for (int place = 0; place < key->current.size; place++)
        key->current.players[place].reached_at = ++model->stamps;
    key->settings = settings;
    if (has_schedule(&settings))
        enter_period(key, model->time_ms);
}

struct player *model_set_score(struct model *model, struct model_key *key, int id,
                               struct score score)
{
    int place = model_place(&key->current, id);
    struct player *player = &key->current.players[place < 0 ? key->current.size++ : place];
    if (place < 0)
        *player = (struct player){.id = id};
    if (place < 0 || model_compare_scores(&key->settings, player->score, score) != 0)
        player->reached_at = ++model->stamps;
    player->score = score;
    return player;
}

static bool withdraw(struct standings *standings, int id)
{
    int place = model_place(standings, id);
    if (place < 0)
        return false;
    for (standings->size--; place < standings->size; place++)
        standings->players[place] = standings->players[place + 1];
    return true;
}

bool model_remove(struct model_key *key, int id)
{
    int kept = 0;
    for (int i = 0; i < key->gain_count; i++) {
        if (key->gains[i].id != id)
            key->gains[kept++] = key->gains[i];
    }
    key->gain_count = kept;
    return withdraw(&key->current, id);
}

static void drop_closed(struct model_key *key, int at)
{
    for (key->closed_count--; at < key->closed_count; at++)
        key->closed[at] = key->closed[at + 1];
}

void model_end_write(struct model_key *key)
{
    qsort_r(key->current.players, (size_t)key->current.size, sizeof(struct player), compare_players,
            &key->settings);
    if (key->settings.cap > 0)
        key->current.size = MIN(key->current.size, key->settings.cap);
    while (key->settings.keep != KEEP_ALL && key->closed_count > key->settings.keep)
        drop_closed(key, 0);
    if (!key->settings.is_board && key->current.size == 0)
        model_delete(key);
}

/* ---- Periods ---- */

const struct standings *model_period(const struct model_key *key, int64_t which)
{
    static const struct standings missing;
    int64_t number = which > 0 ? which : key->current.number + which;
    for (int i = 0; i < key->closed_count; i++) {
        if (key->closed[i].number == number)
            return &key->closed[i];
    }
    return number == key->current.number ? &key->current : &missing;
}

bool model_remove_from_closed(struct model_key *key, int id)
{
    bool was_there = false;
    for (int i = key->closed_count - 1; i >= 0; i--) {
        was_there |= withdraw(&key->closed[i], id);
        if (key->closed[i].size == 0)
            drop_closed(key, i);
    }
    return was_there;
}

static void close_period(struct model_key *key, int64_t end_ms)
{
    if (key->current.size > 0) {
        assert(key->closed_count < MODEL_MAX_CLOSED);
        key->closed[key->closed_count] = key->current;
        key->closed[key->closed_count++].end_ms = end_ms;
    }
    key->current.size = 0;
    key->current.number++;
    key->current.start_ms = end_ms;
}

void model_reset(const struct model *model, struct model_key *key)
{
    close_period(key, model->time_ms);
}

/* ---- Windows ---- */

/* Increments leave by sixtieths of the window, once the whole sixtieth is too old. */
void model_note_gain(const struct model *model, struct model_key *key, int id, int64_t amount)
{
    int64_t window_ms = key->settings.window_ms, step_ms = window_ms / 60;
    assert(key->gain_count < MODEL_MAX_GAINS);
    key->gains[key->gain_count++] =
        (struct gain){id, amount, (model->time_ms / step_ms + 1) * step_ms + window_ms};
}

static int compare_gains(const void *first, const void *second)
{
    const struct gain *a = first, *b = second;
    return a->amount != b->amount ? (a->amount < b->amount ? -1 : 1) : a->id - b->id;
}

/* Sums the scores afresh. For TIES FIRST, they change in order of the loss and then of member. */
static void slide(struct model *model, struct model_key *key)
{
    struct gain losses[MODEL_MAX_PLAYERS];
    for (int id = 0; id < MODEL_MAX_PLAYERS; id++)
        losses[id] = (struct gain){.id = id};
    int leaving = 0;
    for (; leaving < key->gain_count && key->gains[leaving].leaves_ms == key->gains[0].leaves_ms;
         leaving++)
        losses[key->gains[leaving].id].amount += key->gains[leaving].amount;
    key->gain_count -= leaving;
    memmove(key->gains, key->gains + leaving, (size_t)key->gain_count * sizeof(struct gain));

    struct score sums[MODEL_MAX_PLAYERS] = {0};
    bool stays[MODEL_MAX_PLAYERS] = {false};
    for (int i = 0; i < key->gain_count; i++) {
        sums[key->gains[i].id].fields[0] += key->gains[i].amount;
        stays[key->gains[i].id] = true;
    }
    qsort(losses, MODEL_MAX_PLAYERS, sizeof(struct gain), compare_gains);
    for (int i = 0; i < MODEL_MAX_PLAYERS; i++) {
        if (stays[losses[i].id])
            model_set_score(model, key, losses[i].id, sums[losses[i].id]);
        else
            withdraw(&key->current, losses[i].id);
    }
}

/* ---- Time ---- */

static int64_t or_never(int64_t time_ms)
{
    return time_ms != 0 ? time_ms : INT64_MAX;
}

int64_t model_next_event_ms(const struct model_key *key)
{
    int64_t time_ms = MIN(or_never(key->deadline_ms), or_never(key->current.end_ms));
    for (int place = 0; place < key->current.size; place++)
        time_ms = MIN(time_ms, or_never(key->current.players[place].deadline_ms));
    return key->gain_count > 0 ? MIN(time_ms, key->gains[0].leaves_ms) : time_ms;
}

static void advance_key(struct model *model, struct model_key *key)
{
    int64_t time_ms = model->time_ms, end_ms = or_never(key->current.end_ms);
    if (or_never(key->deadline_ms) <= time_ms) {
        model_delete(key);
        return;
    }
    while (key->gain_count > 0 && key->gains[0].leaves_ms <= time_ms)
        slide(model, key);
    for (int place = key->current.size - 1; place >= 0; place--) {
        if (or_never(key->current.players[place].deadline_ms) <= MIN(time_ms, end_ms))
            model_remove(key, key->current.players[place].id);
    }
    if (end_ms <= time_ms) {
        close_period(key, end_ms);
        key->current.number +=
            boundary_at(&key->settings, time_ms) - boundary_at(&key->settings, end_ms);
        enter_period(key, time_ms);
    }
    model_end_write(key);
}

void model_advance(struct model *model, int64_t time_ms)
{
    model->time_ms = time_ms;
    for (int database = 0; database < MODEL_DATABASES; database++) {
        for (int name = 0; name < MODEL_KEYS; name++)
            advance_key(model, &model->databases[database].keys[name]);
    }
}
