/* Keeps commands clear of the work that time brings their keys (keyspace/alarms.h). Each entry does
 * only a share of that. A write that finds its key overdue does the rest, while all others wait,
 * and a read cannot do any. So the origin sees to three things:
 *
 * - It proposes nothing for a key that has a large backlog, or soon will. The client pauses.
 * - A proposal names the keys of the reads that go with it, if they may have work by then. Those
 *   are caught up first, since a read that has a write behind it can only run in that entry.
 * - Any other read that finds its key overdue is put off, and the client pauses.
 *
 * Pauses count against the request timeout only while the node applies nothing. */
#pragma once

#include "node/clients/pipeline.h"

/* Call it first in each turn. It ends the pauses that are over. */
void backlogs_turn(struct instance *instance);

/* When to call it again, or NEVER. */
uint64_t backlogs_next_ms(const struct instance *instance);

/* Whether a write to the key, which may be NULL, should wait. `horizon_ms` starts at 0, and is kept
 * from one try to the next: work that comes later is then no reason to go on waiting. */
bool backlog_is_in_way(const struct database *database, const struct key *key,
                       const struct instance *instance, int64_t *horizon_ms);

/* The same for the keys of a call that need not have been parsed, or of what it stands for. */
bool backlog_is_in_way_of(const struct call *call, const struct connection *connection,
                          int64_t *horizon_ms);

/* False once nothing has been applied for too long, or the node is stopping. */
bool backlogs_are_worth_waiting_for(struct instance *instance);

/* Has the connection looked at again soon, or later if that means going through many bytes. With
 * `holds_answers`, none of its calls runs until then. */
void backlog_pause(struct connection *connection, size_t bytes, bool holds_answers);
void backlog_end_pause(struct connection *connection);

/* For a burst that joins a proposal: adds to that proposal's `catch_ups` (machine/codec.h). */
void backlog_name_keys(const struct burst *burst, struct buffer *catch_ups);
