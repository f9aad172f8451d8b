/* Commands against the replies that Redis 8.8 gives. */
#include "node/commands/table.h"
#include "node/server/families.h"
#include "node/tests/fake_cluster.h"

struct exchange {
    const char *command;
    const char *reply;
};

static void play(struct fake_cluster *cluster, const struct exchange *script, size_t count)
{
    struct fake_client *client = fake_connect(cluster);
    for (size_t i = 0; i < count; i++) {
        fake_send(client, script[i].command);
        fake_send(client, "\r\n");
        fake_settle(cluster);
        assert_received(client, script[i].reply);
    }
}

#define SYNTAX "-ERR syntax error"
#define HELLO_FIELDS(version)                                                                      \
    " $6 server $5 redis $7 version $5 8.8.0 $5 proto :" version " $2 id :1 $4 mode $10 "          \
    "standalone $4 role $6 master $7 modules *0"

static void zadd_obeys_its_flags(void **state)
{
    static const struct exchange script[] = {
        {"ZADD z 1 a 2 b", ":2"},
        {"zAdD z 5 a 3 c", ":1"},
        {"ZADD z CH 6 a 2 b 4 d", ":2"},
        {"ZADD z NX 0 a 7 e", ":1"},
        {"ZADD z XX CH 1 a 1 nobody", ":1"},
        {"ZADD z GT CH 0 a 9 b", ":1"},
        {"ZADD z LT CH 0 a 10 b", ":1"},
        {"ZRANGE z 0 -1 WITHSCORES", "*10 $1 a $1 0 $1 c $1 3 $1 d $1 4 $1 e $1 7 $1 b $1 9"},
        {"ZADD z INCR 1.5 a", "$3 1.5"},
        {"ZADD z INCR 0 a", "$3 1.5"},
        {"ZADD z INCR NX 1 a", "$-1"},
        {"ZADD z INCR GT 0 a", "$-1"},
        {"ZADD absent XX 1 a", ":0"},
        {"ZADD absent XX INCR 1 a", "$-1"},
        {"EXISTS absent", ":0"},
        {"ZADD twice 1 a 2 a", ":1"},
        {"ZINCRBY twice 0.1 a", "$3 2.1"},
        {"ZADD edge inf a -0 b", ":2"},
        {"ZINCRBY edge -inf a", "-ERR resulting score is not a number (NaN)"},
        {"ZRANGE edge 0 -1 WITHSCORES", "*4 $1 b $1 0 $1 a $3 inf"},
    };
    play(*state, script, COUNT_OF(script));
}

static void members_are_scored_ranked_and_removed(void **state)
{
    static const struct exchange script[] = {
        {"ZADD z 1 a 2 b 3 c 0 \"\"", ":4"},
        {"ZSCORE z b", "$1 2"},
        {"ZSCORE z x", "$-1"},
        {"ZSCORE absent x", "$-1"},
        {"ZRANK z \"\"", ":0"},
        {"ZREVRANK z a WITHSCORE", "*2 :2 $1 1"},
        {"ZRANK z x", "$-1"},
        {"ZRANK absent x WITHSCORE", "*-1"},
        {"ZREM z a x a \"\"", ":2"},
        {"ZCARD z", ":2"},
        {"EXISTS z z absent", ":2"},
        {"ZREM z b c", ":2"},
        {"EXISTS z", ":0"},
        {"ZCARD z", ":0"},
        {"ZREM z a", ":0"},
        {"ZADD \"\" 1 a", ":1"},
        {"DEL \"\" \"\" absent", ":1"},
    };
    play(*state, script, COUNT_OF(script));
}

static void ranges_select_by_rank_score_and_member(void **state)
{
    static const struct exchange script[] = {
        {"ZADD z 1 a 2 b 3 c", ":3"},
        {"ZRANGE z -100 1", "*2 $1 a $1 b"},
        {"ZRANGE z 0 0 REV", "*1 $1 c"},
        {"ZRANGE z 0 1 LIMIT 1 -1", "*2 $1 a $1 b"},
        {"ZREVRANGE z 0 1 WITHSCORES", "*4 $1 c $1 3 $1 b $1 2"},
        {"ZRANGE z (1 +inf BYSCORE", "*2 $1 b $1 c"},
        {"ZRANGE z (3 1 BYSCORE REV LIMIT 1 5", "*1 $1 a"},
        {"ZRANGE z 0 9 BYSCORE LIMIT -1 2", "*0"},
        {"ZRANGE z 0 9 BYSCORE LIMIT 1 -2", "*2 $1 b $1 c"},
        {"ZRANGE absent 0 -1", "*0"},
        {"ZCOUNT z (1 3", ":2"},
        {"ZCOUNT z 3 1", ":0"},
        {"ZCOUNT z ( (", ":0"},
        {"ZADD names 0 ann 0 bo 0 cy", ":3"},
        {"ZRANGE names (ann + BYLEX", "*2 $2 bo $2 cy"},
        {"ZRANGE names [bo - BYLEX REV", "*2 $2 bo $3 ann"},
        {"ZRANGE names - + BYLEX LIMIT 1 1", "*1 $2 bo"},
    };
    play(*state, script, COUNT_OF(script));
}

static void hello_switches_the_types_of_replies(void **state)
{
    static const struct exchange script[] = {
        {"HELLO", "*14" HELLO_FIELDS("2")},
        {"HELLO 3 AUTH default any SETNAME me", "%7" HELLO_FIELDS("3")},
        {"ZINCRBY z 1.5 a", ",1.5"},
        {"ZRANGE z 0 -1 WITHSCORES", "*1 *2 $1 a ,1.5"},
        {"ZRANK z x WITHSCORE", "_"},
        {"INFO nothing", "=4 txt:"},
        {"HELLO 4", "-NOPROTO unsupported protocol version"},
        {"HELLO x", "-ERR Protocol version is not an integer or out of range"},
        {"HELLO 2 SETNAME", "-ERR Syntax error in HELLO option 'SETNAME'"},
        {"HELLO 2 SETNAME \"a b\"",
         "-ERR Client names cannot contain spaces, newlines or special characters."},
        {"HELLO 2 AUTH ann pw", "-WRONGPASS invalid username-password pair or user is disabled."},
        {"ZSCORE z x", "_"},
    };
    play(*state, script, COUNT_OF(script));
}

static void invalid_commands_never_enter_the_log(void **state)
{
    static const struct exchange script[] = {
        {"ZADD z", "-ERR wrong number of arguments for 'zadd' command"},
        {"ZADD z NX 1", SYNTAX},
        {"ZADD z NX XX", SYNTAX},
        {"ZADD z 1 a nan b", "-ERR value is not a valid float"},
        {"ZADD z NX XX 1 a", "-ERR XX and NX options at the same time are not compatible"},
        {"ZADD z GT LT 1 a", "-ERR GT, LT, and/or NX options at the same time are not compatible"},
        {"ZADD z INCR 1 a 2 b", "-ERR INCR option supports a single increment-element pair"},
        {"ZINCRBY z NX a", SYNTAX},
        {"ZRANK z a b", SYNTAX},
        {"ZREVRANK z a WITHSCORE b", "-ERR wrong number of arguments for 'zrevrank' command"},
        {"ZCOUNT z a 1", "-ERR min or max is not a float"},
        {"ZRANGE z a 1", "-ERR value is not an integer or out of range"},
        {"ZRANGE z a + BYLEX", "-ERR min or max not valid string range item"},
        {"ZRANGE z - + BYLEX WITHSCORES",
         "-ERR syntax error, WITHSCORES not supported in combination with BYLEX"},
        {"ZRANGE z 0 1 LIMIT 0 1", "-ERR syntax error, LIMIT is only supported in combination "
                                   "with either BYSCORE or BYLEX"},
        {"ZRANGE z 0 1 BYSCORE LIMIT 0", SYNTAX},
        {"ZRANGE z 0 1 BYSCORE BYLEX", SYNTAX},
        {"ZREVRANGE z 0 1 REV", SYNTAX},
        {"PING a b", "-ERR wrong number of arguments for 'ping' command"},
        {"nope", "-ERR unknown command 'nope'"},
        {"nope \"a\\r\\n\" %s",
         "-ERR unknown command 'nope', with args beginning with: 'a  ' '%s' "},
        {"raft|digest", "-ERR unknown command 'raft|digest'"},
        {"\"ping\\x00\"", "-ERR unknown command 'ping'"},
        {"RAFT", "-ERR wrong number of arguments for 'raft' command"},
        {"RAFT nope", "-ERR unknown subcommand 'nope'. Try RAFT HELP."},
        {"RAFT DIGEST x", "-ERR wrong number of arguments for 'raft|digest' command"},
    };
    struct fake_cluster *cluster = *state;
    play(cluster, script, COUNT_OF(script));
    assert_int_equal(cluster->applier.status.applied_index, 0);
}

static void info_has_the_fields_that_clients_look_for(void **state)
{
    static const char *const lines[] = {
        "redis_version:8.8.0\r\n", "connected_clients:1\r\n", "used_memory_rss_human:3.00M\r\n",
        "loading:0\r\n",           "role:master\r\n",         "used_cpu_user:1.500000\r\n",
        "raft_name:a\r\n",         "raft_leader:\r\n",        "\r\n\r\n# Keyspace\r\ndb0:keys=1,",
    };
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "ZADD z 1 a\nINFO\n");
    fake_settle(*state);
    *buffer_reserve(&client->received, 1) = '\0';
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_non_null(strstr(client->received.data, lines[i]));

    client->received.size = 0;
    fake_send(client, "INFO PERSISTENCE\n");
    fake_turn(*state);
    assert_received(client, "$41 # Persistence loading:0 aof_enabled:1 ");
}

static void a_key_may_come_and_go_within_one_window(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "ZADD old 1 a\n");
    fake_settle(*state);
    fake_send(client, "DEL old\nZCARD old\nZADD new 1 a\nZCARD new\nZINCRBY old 5 a\n");
    fake_settle(*state);
    assert_received(client, ":1 :1 :0 :1 :1 $1 5");
}

/* Logs outlive releases: these bytes must mean this for ever. */
static void the_log_format_is_stable(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "ZADD z 1 a\nZCARD z\nZINCRBY z 2 b\nZREM z a\nDEL y\n");
    fake_turn(cluster);
    assert_slices_equal(buffer_slice(&cluster->applier.proposals.items[0].commands),
                        BYTES("\1"
                              "\1\0\3\1z\0011\1a"
                              "\2\0\3\1z\0012\1b"
                              "\3\0\2\1z\1a"
                              "\41\0\1\1y"));
    fake_settle(cluster);
    fake_send(client, "RAFT DIGEST\n");
    fake_settle(cluster);
    assert_received(client, ":1 :1 $1 2 :1 :0 *2 :1 $16 67ad65bce8b44b87");
}

static void an_entry_that_is_not_understood_stops_the_node(void **state)
{
    (void)state;
    const struct slice proposals[] = {
        BYTES("\3"),                  /* a later format */
        BYTES("\2\5\0"),              /* its catch-ups are cut short */
        BYTES("\1\177\0\1\1z"),       /* an unknown code */
        BYTES("\1\41\20\1\1z"),       /* no such database */
        BYTES("\1\41\0\1\5z"),        /* cut short */
        BYTES("\1\41\0\377\377\177"), /* more arguments than bytes */
        BYTES("\1\1\0\1\1z"),         /* too few arguments */
        BYTES("\1\1\0\3\1z\1x\1a"),   /* not a score */
    };
    for (size_t i = 0; i < COUNT_OF(proposals); i++) {
        struct fake_cluster *cluster = fake_cluster_create(i);
        struct fake_client *client = fake_connect(cluster);
        fake_send(client, "ZCARD z\n");
        fake_turn(cluster);
        fake_apply(cluster, proposals[i]);
        fake_settle(cluster);
        fake_wait(cluster, QUIET_MS);
        assert_received(client, "-TRYAGAIN");
        assert_true(cluster->applier.stopping);

        struct error error;
        assert_int_equal(cluster->machine->save(cluster->machine, 1, &error), SAVE_FAILED);
        cluster->machine->stopped(cluster->machine, NULL);
        assert_non_null(strstr(cluster->stop_error.text, "log entry 7"));
        fake_cluster_destroy(cluster);
    }
}

static void a_name_matches_in_any_case_and_in_no_other_spelling(void **state)
{
    (void)state;
    struct command_table *table = command_table_create(command_families);
    for (const struct command_listing *each = command_table_list(table); each->command != NULL;
         each++) {
        const char *name = each->command->name;
        char text[64] = "";
        struct slice given = {strncpy(text, name, sizeof text - 1), strlen(name)};
        assert_null(command_table_find(table, (struct slice){text, given.size + 1}));
        for (size_t at = 0; at < given.size; at++) {
            for (int bit = 0; bit < 8; bit++) {
                text[at] = (char)(name[at] ^ 1 << bit);
                assert_int_equal(command_table_find(table, given) == each,
                                 bit == 5 && name[at] >= 'a' && name[at] <= 'z');
            }
            text[at] = name[at];
        }
    }
    free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(zadd_obeys_its_flags),
        CLUSTER_TEST(members_are_scored_ranked_and_removed),
        CLUSTER_TEST(ranges_select_by_rank_score_and_member),
        CLUSTER_TEST(hello_switches_the_types_of_replies),
        CLUSTER_TEST(invalid_commands_never_enter_the_log),
        CLUSTER_TEST(info_has_the_fields_that_clients_look_for),
        CLUSTER_TEST(a_key_may_come_and_go_within_one_window),
        CLUSTER_TEST(the_log_format_is_stable),
        cmocka_unit_test(a_name_matches_in_any_case_and_in_no_other_spelling),
        cmocka_unit_test(an_entry_that_is_not_understood_stops_the_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
