/* One seed's game against the model. A *move* draws one command, plays it on the model, and says
 * which reply that gives. The test decides how the command is sent. */
#pragma once

#include "node/tests/model/model.h"
#include "proto/base/buffer.h"
#include "proto/base/random.h"

struct game {
    struct random random;
    int ids, scores; /* how many there are to draw from */
    int database;
    int name; /* of the key that the next move is about */
    struct model model;

    struct buffer command;
    /* RESP2's lines, each after a space. A string is bare, any null is nil, and any error is -. */
    struct buffer expected;
};

typedef void game_move(struct game *game);

/* Each of these draws one of its kind. */
void move_on_members(struct game *game);
void move_on_keys(struct game *game);
void move_that_reads(struct game *game);

void move_to_define(struct game *game);
void move_to_keep_fewer(struct game *game);
void move_to_count_keys(struct game *game); /* exact only while no work is overdue */
void move_to_list_periods(struct game *game);
void move_to_list_rows(struct game *game, int64_t period);

#define SAY(...) buffer_printf(&game->command, __VA_ARGS__)
#define WANT(...) buffer_printf(&game->expected, " " __VA_ARGS__)
#define PICK(array) (array)[draw(game, (int)(sizeof(array) / sizeof *(array)))]

static inline int draw(struct game *game, int bound)
{
    return (int)random_below(&game->random, (uint64_t)bound);
}

static inline bool one_in(struct game *game, int count)
{
    return draw(game, count) == 0;
}

static inline struct model_database *database_of(struct game *game)
{
    return &game->model.databases[game->database];
}

static inline struct model_key *subject_of(struct game *game)
{
    return &database_of(game)->keys[game->name];
}

static inline const char *name_of(const struct game *game)
{
    return model_key_names[game->name];
}

/* The key's, or those that a write would give it. */
static inline struct settings settings_of(struct game *game)
{
    return subject_of(game)->exists ? subject_of(game)->settings
                                    : model_definition(database_of(game), game->name);
}

/* Mostly one that is there. */
int draw_id(struct game *game, const struct standings *standings);

/* These write a space first. */
void print_score(struct buffer *out, const struct settings *settings, struct score score);
void print_data(struct buffer *out, int data);

enum rank_style {
    ORDINAL,
    SHARED,
    DENSE
};

/* The rank, member and score, and the data if asked for, in an array with room for `more`. */
void want_row(struct game *game, const struct settings *settings, const struct standings *standings,
              int place, enum rank_style style, bool with_data, int more);

/* The player that ZRANGE has at `rank`. */
const struct player *player_at_rank(const struct model_key *key, int rank);
