/* Freeing off the loop. What is lost or freed twice shows under ASan. */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "node/keyspace/disposer.h"
#include "node/keyspace/hash.h"
#include "node/tests/fake_cluster.h"

struct patient_host {
    struct host host;
    struct job *job;
};

static uint64_t draw(struct host *host)
{
    (void)host;
    return 1;
}

static void hold_job(struct host *host, struct job *job)
{
    struct patient_host *patient = CONTAINER_OF(host, struct patient_host, host);
    assert_null(patient->job);
    patient->job = job;
}

static void finish_job(struct patient_host *patient)
{
    struct job *job = patient->job;
    assert(job != NULL);
    patient->job = NULL;
    job->run(job);
    job_finish(job);
}

static void fill_and_flush_each_database(struct keyspace *keyspace)
{
    for (size_t i = 0; i < DATABASE_COUNT; i++) {
        database_add(&keyspace->databases[i], slice_of("key"), KEY_HASH);
        database_flush(&keyspace->databases[i]);
    }
}

static void a_burst_of_deletions_takes_one_thread_and_may_outlast_the_keyspace(void **state)
{
    (void)state;
    struct patient_host patient = {.host = {.random = draw, .start_job = hold_job}};
    struct keyspace *keyspace = keyspace_create(&patient.host);
    fill_and_flush_each_database(keyspace);
    finish_job(&patient);
    finish_job(&patient);
    assert_null(patient.job);

    fill_and_flush_each_database(keyspace);
    keyspace_destroy(keyspace);
    finish_job(&patient);
    assert_null(patient.job);
}

static void much_garbage_counts_until_a_second_job_has_given_it_back(void **state)
{
    (void)state;
    const size_t much = 64 << 20;
    struct patient_host patient = {.host = {.start_job = hold_job}};
    struct disposer *disposer = disposer_create(&patient.host);
    disposer_add(disposer, (struct garbage){.bytes = much});
    assert_int_equal(disposer_bytes(disposer), much);
    finish_job(&patient);
    disposer_add(disposer, (struct garbage){.bytes = 1});
    assert_int_equal(disposer_bytes(disposer), much + 1);
    finish_job(&patient);
    assert_int_equal(disposer_bytes(disposer), 1);
    finish_job(&patient);
    assert_int_equal(disposer_bytes(disposer), 0);
    assert_null(patient.job);

    disposer_add(disposer, (struct garbage){.bytes = much});
    finish_job(&patient);
    disposer_destroy(disposer);
    finish_job(&patient);
    assert_null(patient.job);
}

static void garbage_does_not_pile_up_while_no_job_ends(void **state)
{
    (void)state;
    const size_t value_bytes = 4 << 20;
    struct patient_host patient = {.host = {.random = draw, .start_job = hold_job}};
    struct keyspace *keyspace = keyspace_create(&patient.host);
    struct database *database = &keyspace->databases[0];
    char *value = must_calloc(1, value_bytes);
    size_t most_bytes = 0;
    for (int round = 0; round < 30; round++) {
        struct key *key = database_add(database, slice_of("h"), KEY_HASH);
        hash_set(database, key, slice_of("f"), (struct slice){value, value_bytes});
        keyspace_keep_up(keyspace);
        database_remove(database, key);
        keyspace_keep_up(keyspace);
        most_bytes = MAX(most_bytes, keyspace_garbage(keyspace));
    }
    assert_in_range(most_bytes, 3 * value_bytes, 7 * value_bytes);
    keyspace_destroy(keyspace);
    finish_job(&patient);
    free(value);
}

static void what_waits_is_freed_before_a_large_value_is_built(void **state)
{
    (void)state;
    const size_t large = 32 << 20;
    struct patient_host patient = {.host = {.random = draw, .start_job = hold_job}};
    struct keyspace *keyspace = keyspace_create(&patient.host);
    keyspace->version = 2;
    disposer_add(keyspace->disposer, (struct garbage){.bytes = 1}); /* which keeps the job busy */
    disposer_add(keyspace->disposer, (struct garbage){.bytes = large});
    keyspace_keep_up(keyspace);
    assert_int_equal(keyspace_garbage(keyspace), large + 1);
    assert_true(keyspace_admit(keyspace, &hash_type, (struct bulk){1, large, 0}, NULL, 0));
    assert_int_equal(keyspace_garbage(keyspace), 1);
    keyspace_destroy(keyspace);
    finish_job(&patient);
}

static void removing_every_member_of_a_large_set_frees_it_off_the_loop(void **state)
{
    static const char *const commands[] = {
        "ZREMRANGEBYRANK z 0 -1\n", "ZREMRANGEBYSCORE z -inf inf\n", "ZREMRANGEBYLEX z - +\n",
        "ZPOPMAX z 9\n", "ZMPOP 1 z MIN COUNT 9\n"};
    struct fake_cluster *cluster = *state;
    fake_store_large_member(cluster, "source", 1 << 20);
    struct fake_client *client = fake_connect(cluster);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_exchange(cluster, client, "COPY source z\n", ":1");
        cluster->job_count = 0;
        fake_send(client, commands[i]);
        fake_settle(cluster);
        client->received.size = 0;
        assert_int_equal(cluster->job_count, 2); /* the node's and the replica's */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_of_deletions_takes_one_thread_and_may_outlast_the_keyspace),
        cmocka_unit_test(garbage_does_not_pile_up_while_no_job_ends),
        cmocka_unit_test(what_waits_is_freed_before_a_large_value_is_built),
        cmocka_unit_test(much_garbage_counts_until_a_second_job_has_given_it_back),
        CLUSTER_TEST(removing_every_member_of_a_large_set_frees_it_off_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
