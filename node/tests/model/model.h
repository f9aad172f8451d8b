/* A naive model of sorted sets and boards, which shares no code with the product. It keeps plain
 * arrays, stamps each score with the time that it was reached, sorts after every write, and does
 * all the work of time at once. It has no pointers, so assignment copies any part of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MODEL_DATABASES = 2,
    MODEL_KEYS = 4,
    MODEL_PREFIXES = 3,
    MODEL_MAX_PLAYERS = 160,
    MODEL_MAX_CLOSED = 14,
    MODEL_MAX_GAINS = 400,
    MODEL_MAX_FIELDS = 4,
    KEEP_ALL = -1,
};

extern const char *const model_key_names[MODEL_KEYS];
extern const char *const model_prefixes[MODEL_PREFIXES]; /* each is a prefix of the next */

/* A double is a whole number in the first field. */
struct score {
    int64_t fields[MODEL_MAX_FIELDS];
};

struct settings {
    bool is_board;
    bool ties_first;
    int field_count; /* 0 for doubles */
    bool ascending[MODEL_MAX_FIELDS];
    int cap; /* 0 for none */
    int keep;
    int64_t window_ms;
    int64_t every_ms;
    int every_months;
    int64_t from_ms;
};

struct player {
    int id;   /* its member is p and three digits, so members are in order of id */
    int data; /* 0 for none */
    struct score score;
    int64_t reached_at;
    int64_t deadline_ms; /* 0 for none */
};

struct standings {
    int64_t number, start_ms, end_ms; /* of the period; an end of 0 is none */
    int size;
    struct player players[MODEL_MAX_PLAYERS]; /* best first */
};

/* One increment in a window. */
struct gain {
    int id;
    int64_t amount;
    int64_t leaves_ms;
};

struct model_key {
    bool exists;
    struct settings settings;
    int64_t deadline_ms; /* 0 for none */
    struct standings current;
    int closed_count;
    struct standings closed[MODEL_MAX_CLOSED]; /* oldest first */
    int gain_count;
    struct gain gains[MODEL_MAX_GAINS]; /* oldest first */
};

struct model {
    int64_t time_ms;
    int64_t stamps;
    struct model_database {
        struct settings definitions[MODEL_PREFIXES]; /* those that are not boards are absent */
        struct model_key keys[MODEL_KEYS];
    } databases[MODEL_DATABASES];
};

#define PLAIN_SET ((struct settings){.keep = KEEP_ALL})

/* Negative if the first is better. */
int model_compare_scores(const struct settings *settings, struct score first, struct score second);

/* -1 if the player is absent. */
int model_place(const struct standings *standings, int id);

/* What a write would give a new key of that name. */
struct settings model_definition(const struct model_database *database, int name);

/* As PERIOD does. One that is missing is empty. */
const struct standings *model_period(const struct model_key *key, int64_t which);

/* Makes the key exist if it does not, and starts any schedule. Members stay. */
void model_configure(struct model *model, struct model_key *key, struct settings settings);
void model_delete(struct model_key *key);

/* These leave the order and the cap to model_end_write(). */
struct player *model_set_score(struct model *model, struct model_key *key, int id,
                               struct score score);
void model_note_gain(const struct model *model, struct model_key *key, int id, int64_t amount);
bool model_remove(struct model_key *key, int id);

/* Sorts, applies CAP and KEEP, and deletes a plain set that is empty. */
void model_end_write(struct model_key *key);

bool model_remove_from_closed(struct model_key *key, int id);
void model_reset(const struct model *model, struct model_key *key);

/* The next time at which anything happens to the key, or INT64_MAX. */
int64_t model_next_event_ms(const struct model_key *key);
void model_advance(struct model *model, int64_t time_ms);
