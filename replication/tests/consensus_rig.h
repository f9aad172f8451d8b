/* A single node's consensus, to be given hand-made messages. */
#pragma once

#include <setjmp.h>

#include "replication/raft/consensus.h"
#include "replication/tests/sim_disk.h"
#include "replication/tests/sim_host.h"

#include <cmocka.h>

/* The node under test is A. */
enum {
    A,
    B,
    C,
    MAX_SCRIPTED_ENTRIES = 16
};

/* The last of each kind of message to one peer. A term of 0 means none. */
struct sent {
    Wire__VoteRequest vote_request;
    Wire__VoteResult vote_result;
    Wire__AppendResult append_result;
    struct log_position previous;
    uint64_t append_count;
    uint64_t entry_count; /* in all Appends */
    uint64_t snapshot_count;
};

struct bench {
    struct sim_clock clock;
    struct sim_machine machine;
    struct sim_loop loop;
    struct sim_disk *disk;
    struct buffer founders;
    struct identity identity;
    struct journal journal;
    struct consensus_output output;
    struct consensus *consensus;
    struct sent sent[3];
    uint64_t next_turn_ms;
};

#define RECEIVE(bench, peer, kind, field, ...)                                                     \
    consensus_receive(                                                                             \
        (bench)->consensus, peer,                                                                  \
        &(Wire__Message){.body_case = WIRE__MESSAGE__BODY_##kind, .field = __VA_ARGS__})

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, bench_set_up, bench_tear_down)

void bench_start(struct bench *bench);
void bench_stop(struct bench *bench);

/* Of the three members, the first `voters` vote. */
struct buffer membership_with(int voters);
struct bench *create_bench(int voters, uint64_t seed);

/* With these as the log's first entry, or with an empty log for NULL. */
struct bench *create_bench_of(const struct membership *founders);
void destroy_bench(struct bench *bench);
int bench_set_up(void **state);
int bench_tear_down(void **state);
uint64_t bench_now_ms(struct bench *bench);
void bench_turn(struct bench *bench);
void begin_write(struct bench *bench);
void end_write(struct bench *bench);
void write_all(struct bench *bench);
void wait_ms(struct bench *bench, uint64_t duration_ms);

/* `terms` has a digit for each entry. */
bool give_append(struct bench *bench, int peer, uint64_t term, struct log_position previous,
                 const char *terms, uint64_t commit_index);

/* From B in term 2. */
void give_entry(struct bench *bench, struct log_position previous, Wire__Entry entry);
struct log_position at(uint64_t index, uint64_t term);
void answer_append(struct bench *bench, int peer, uint64_t rejected, uint64_t last_index);
void grant_vote(struct bench *bench, int peer, uint64_t term, bool pre_vote);
bool gives_pre_vote(struct bench *bench, int peer, uint64_t term, struct log_position last);
void order_to_campaign(struct bench *bench, int peer, struct log_position last);

/* Returns how long it took. */
uint64_t wait_until_it_campaigns(struct bench *bench);

/* In term 2, with its own entry at index 2. */
void bench_elect(struct bench *bench);
void bench_submit(struct bench *bench, int count);
