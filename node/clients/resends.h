/* Keeps an error from making a client apply a write twice.
 *
 * Stock clients take TRYAGAIN, LOADING and a few other errors as leave to send again, and go-redis
 * then sends the whole pipeline. So every error reply passes through here, a script's too. Such a
 * one holds the connection's output back until there is a verdict:
 *
 * - It stands if nothing in its pipeline has taken effect or still can, and no input has come for
 *   QUIET_MS, since more of the pipeline may be on its way.
 * - Otherwise TRYAGAIN becomes TIMEOUT, and the others get ERR in front. That also happens if it is
 *   still open a request timeout after the pipeline began.
 *
 * The protocol does not mark pipelines. Here one begins with input that finds all earlier input
 * answered. */
#pragma once

#include <sys/param.h>

#include "node/clients/connection.h"
#include "replication/io/alarm.h"

/* The connection's output ends with an error, which begins at `start`. */
void resends_note_error(struct connection *connection, size_t start);

/* Writes an error and notes it, for a handler that answers after it has returned. */
void connection_fail(struct connection *connection, const char *text);

/* A command of this pipeline has taken effect, or may yet without the client being told. */
static inline void resends_forbid(struct connection *connection)
{
    connection->resends.is_forbidden = true;
}

/* Call it before the input is added. Its time is left to the next turn, which reads the clock. */
static inline void resends_note_input(struct connection *connection, bool begins_pipeline)
{
    struct resends *resends = &connection->resends;
    resends->input_ms = NEVER;
    if (begins_pipeline) {
        resends->began_ms = NEVER;
        resends->is_forbidden = false;
    }
}

static inline void resends_note_turn(struct connection *connection)
{
    struct resends *resends = &connection->resends;
    resends->input_ms = MIN(resends->input_ms, connection->instance->now_ms);
    resends->began_ms = MIN(resends->began_ms, connection->instance->now_ms);
}

static inline bool resends_hold_output(const struct connection *connection)
{
    return connection->resends.errors.size > 0;
}

/* For a connection whose output is held. `may_yet_write` is about the commands that were taken. */
void resends_judge(struct connection *connection, bool may_yet_write);

/* The output has been cut back to this size. */
void resends_forget_from(struct connection *connection, size_t size);

/* Wakes the connections whose verdict is due. The second says when that next has work. */
void resends_turn(struct instance *instance);
uint64_t resends_next_ms(const struct instance *instance);
