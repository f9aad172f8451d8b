/* Seeded pipelines, cut into arbitrary pieces, against a cluster that fails in every way that the
 * applier's contract allows.
 *
 * Each client has a key of its own. Its nth command is a write that adds the member n, a read of
 * the highest member, or a PING of n. The final data tells which writes took effect, and that fixes
 * the only right answer to every read: the last of them that was sent before it. */
#include <stdio.h>
#include <stdlib.h>

#include "node/tests/fake_cluster.h"

enum {
    SEEDS = 300,
    CLIENTS = 4,
    STEPS = 400,
    MAX_COMMANDS = 8 * STEPS,
    MAX_LOST = 64,
};

enum kind {
    WRITE,
    READ,
    LOCAL,
};

struct player {
    struct fake_client *client;
    char key[2];
    struct buffer unsent;
    int count;
    enum kind kinds[MAX_COMMANDS];
};

struct game {
    struct fake_cluster *cluster;
    struct random random;
    struct player players[CLIENTS];

    /* Proposals that timed out, and may take effect until a later one does. */
    size_t lost_count;
    struct buffer lost[MAX_LOST];
};

static bool one_in(struct game *game, uint64_t odds)
{
    return random_below(&game->random, odds) == 0;
}

static void send_some(struct game *game, struct player *player)
{
    for (uint64_t left = random_below(&game->random, 8); left > 0; left--) {
        int n = player->count++;
        player->kinds[n] = one_in(game, 4) ? WRITE : one_in(game, 4) ? LOCAL : READ;
        if (player->kinds[n] == WRITE)
            buffer_printf(&player->unsent, "ZADD %s %d %d\n", player->key, n, n);
        else if (player->kinds[n] == READ)
            buffer_printf(&player->unsent, "ZRANGE %s -1 -1\n", player->key);
        else
            buffer_printf(&player->unsent, "PING %d\n", n);
    }
    size_t size = player->unsent.size;
    if (one_in(game, 3))
        size = random_below(&game->random, size + 1);
    client_receive(player->client->client, (struct slice){player->unsent.data, size});
    buffer_consume(&player->unsent, size);
}

static void settle_lost(struct game *game)
{
    for (size_t i = 0; i < game->lost_count; i++) {
        if (one_in(game, 2))
            fake_apply(game->cluster, buffer_slice(&game->lost[i]));
        buffer_release(&game->lost[i]);
    }
    game->lost_count = 0;
}

static void end_proposal(struct game *game)
{
    struct fake_cluster *cluster = game->cluster;
    struct buffer commands = {0};
    if (one_in(game, 8)) {
        commands = fake_fail_proposal(cluster, OUTCOME_REFUSED);
    } else if (one_in(game, 6) && game->lost_count < MAX_LOST) {
        game->lost[game->lost_count++] = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    } else if (one_in(game, 10)) {
        settle_lost(game);
        fake_skip_by_snapshot(cluster);
        while (cluster->applier.read_indexes.count > 0)
            fake_end_read_index(cluster, true);
        commands = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    } else {
        settle_lost(game);
        fake_commit(cluster);
    }
    buffer_release(&commands);
}

static void take_step(struct game *game)
{
    struct fake_cluster *cluster = game->cluster;
    struct player *player = &game->players[random_below(&game->random, CLIENTS)];
    uint64_t action = random_below(&game->random, 10);
    if (action < 3)
        send_some(game, player);
    else if (action < 6)
        fake_turn(cluster);
    else if (action < 8 && cluster->applier.proposals.count > 0)
        end_proposal(game);
    else if (action == 8 && cluster->applier.read_indexes.count > 0)
        fake_end_read_index(cluster, !one_in(game, 6));
    else if (one_in(game, 10))
        settle_lost(game);
    else if (one_in(game, 3))
        player->client->stalled = true;
    else
        fake_client_read(player->client);
}

/* Moves past the next reply if it starts with `expected`. */
static bool take_reply(const char **replies, const char *expected)
{
    size_t size = strlen(expected);
    if (strncmp(*replies, expected, size) != 0)
        return false;
    *replies = strchr(*replies + size - 1, '\n') + 1;
    return true;
}

static void check_player(struct game *game, struct player *player, uint64_t seed)
{
    const struct database *database = &node_keyspace(game->cluster->node)->databases[0];
    const struct key *key = database_find(database, slice_of(player->key));
    *buffer_reserve(&player->client->received, 1) = '\0';
    const char *replies = player->client->received.data;
    char latest[64] = "*0\r\n";

    for (int n = 0; n < player->count; n++) {
        char member[16];
        char bulk[32];
        int size = snprintf(member, sizeof member, "%d", n);
        (void)snprintf(bulk, sizeof bulk, "$%d\r\n%s\r\n", size, member);
        double score;
        bool applied = key != NULL && zset_score(&key->zset, member, (size_t)size, &score);
        if (applied)
            (void)snprintf(latest, sizeof latest, "*1\r\n%s", bulk);

        bool right;
        if (player->kinds[n] == LOCAL)
            right = take_reply(&replies, bulk);
        else if (player->kinds[n] == READ)
            right = take_reply(&replies, latest) || take_reply(&replies, "-TRYAGAIN") ||
                    take_reply(&replies, "-TIMEOUT");
        else
            right = take_reply(&replies, applied ? ":1\r\n" : "-TRYAGAIN") ||
                    take_reply(&replies, "-TIMEOUT");
        if (!right)
            fail_msg("seed %d, client %s, command %d: got %.30s", (int)seed, player->key, n,
                     replies);
    }
    assert_string_equal(replies, "");
}

static void play(uint64_t seed)
{
    struct game *game = must_calloc(1, sizeof *game);
    game->cluster = fake_cluster_create(seed);
    game->random.state = seed;
    for (size_t i = 0; i < CLIENTS; i++) {
        game->players[i].client = fake_connect(game->cluster);
        game->players[i].key[0] = (char)('a' + i);
    }
    for (size_t step = 0; step < STEPS; step++)
        take_step(game);

    settle_lost(game);
    for (size_t i = 0; i < CLIENTS; i++) {
        struct player *player = &game->players[i];
        client_receive(player->client->client, buffer_slice(&player->unsent));
        buffer_release(&player->unsent);
        fake_client_read(player->client);
    }
    fake_settle(game->cluster);
    fake_wait(game->cluster, QUIET_MS);
    for (size_t i = 0; i < CLIENTS; i++)
        check_player(game, &game->players[i], seed);
    fake_cluster_teardown((void **)&game->cluster);
    free(game);
}

static void commands_take_effect_and_are_answered_in_the_order_sent(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        play(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_take_effect_and_are_answered_in_the_order_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
