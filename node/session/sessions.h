/* All of a node's clients, and the order in which their commands run.
 *
 * Each turn takes the commands that a client has sent as one segment, and gathers the segments of
 * all clients into two batches: one waits for a read barrier, and the other for a proposal that
 * holds its writes. A client's segments are answered first to last, which is what keeps its
 * commands in order:
 *
 * - A segment with a write runs whole, reads included, while its proposal is applied.
 * - Reads behind a write whose fate is open, or unknown, wait for a proposal too, even an empty
 *   one, since proposals end in order and each settles those before it.
 * - A proposal is also a barrier for the client's earlier reads, so if those still wait, they run
 *   just before it. If it fails they fail, as they could otherwise see a write that came later.
 * - A BOUNDED or LOCAL read for which the data is fresh enough waits only for its place. If what it
 *   waited behind fails, it runs all the same, provided that the data is still fresh enough.
 *
 * A client with too much unanswered or unread is not taken from, and soon not read from. */
#pragma once

#include "node/commands/instance.h"
#include "node/session/client.h"

/* The request that goes with a proposal or a barrier. */
struct batch;

struct sessions *sessions_create(struct instance *instance, uint64_t request_timeout_ms);

/* Once the instance has its host and keyspace. */
void sessions_start(struct sessions *sessions);

/* Also frees the clients and batches that are left, as after a simulated crash. */
void sessions_destroy(struct sessions *sessions);

/* With OUTCOME_DONE, this applies the proposal. */
void sessions_end_proposal(struct sessions *sessions, struct batch *batch, enum outcome outcome);
void sessions_end_barrier(struct sessions *sessions, struct batch *batch, bool passed);

/* For the proposal that is made for blocked clients. With
 * OUTCOME_DONE, it has been applied. */
void sessions_end_round(struct proposal_request *request, enum outcome outcome);
struct proposal_request *sessions_round_request(struct sessions *sessions);

/* Answers the reads that must not see the state that is about to replace this one. */
void sessions_prepare_for_load(struct sessions *sessions);

/* Answers what can be answered, takes in new commands, and sends replies. */
void sessions_end_turn(struct sessions *sessions);

/* A barrier that was not the sessions' own has passed. */
void sessions_note_caught_up(struct sessions *sessions);

/* The data is not what the log says, so no read may see it any more. */
void sessions_note_broken(struct sessions *sessions);

/* From now on, a command that needs the cluster gets TRYAGAIN. */
void sessions_refuse_new_work(struct sessions *sessions);

/* No batch is open and no turn will follow: closes each client once it has been sent its replies.
 */
void sessions_finish(struct sessions *sessions);

/* Carries on with a suspended connection, whose reply has now been written. */
void client_resume(struct connection *connection);
