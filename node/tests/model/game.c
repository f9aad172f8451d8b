#include "node/tests/model/game.h"

#include <inttypes.h>

int draw_id(struct game *game, const struct standings *standings)
{
    if (standings->size == 0 || one_in(game, 3))
        return draw(game, game->ids);
    return standings->players[draw(game, standings->size)].id;
}

void print_score(struct buffer *out, const struct settings *settings, struct score score)
{
    buffer_printf(out, " %" PRId64, score.fields[0]);
    for (int i = 1; i < settings->field_count; i++)
        buffer_printf(out, ",%" PRId64, score.fields[i]);
}

/* Some is too long for a packed hash. */
void print_data(struct buffer *out, int data)
{
    if (data == 0)
        buffer_printf(out, " nil");
    else
        buffer_printf(out, " d%0*d", data % 16 == 0 ? 100 : 1, data);
}

void want_row(struct game *game, const struct settings *settings, const struct standings *standings,
              int place, enum rank_style style, bool with_data, int more)
{
    const struct player *players = standings->players;
    int rank = style == ORDINAL ? place + 1 : 1;
    for (int i = 0; style != ORDINAL && i < place; i++)
        rank += model_compare_scores(settings, players[i].score,
                                     players[style == SHARED ? place : i + 1].score) != 0;
    WANT("*%d :%d p%03d", 3 + with_data + more, rank, players[place].id);
    print_score(&game->expected, settings, players[place].score);
    if (with_data)
        print_data(&game->expected, players[place].data);
}

const struct player *player_at_rank(const struct model_key *key, int rank)
{
    return &key->current.players[key->settings.ascending[0] ? rank : key->current.size - 1 - rank];
}
