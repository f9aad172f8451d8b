/* Catches a directory that has gone back in time, and limits the harm of one that was not caught.
 *
 * Such a node has forgotten votes and acknowledgements, so it can help to elect a leader that lacks
 * committed entries. Every node therefore keeps a sighting of each voter, and shows it in the
 * Hello, before any vote can be cast on that link. A node that falls short of one marks its
 * directory.
 *
 * If no node with such evidence was in reach, a leader may have been elected all the same. A node
 * that knows better then stops, so that the entries survive in its directory. */
#pragma once

#include "replication/replica/core/core.h"

/* Once the identity is loaded. */
void old_copy_init(struct core *core);

/* In each turn, before anything is sent. */
void old_copy_turn(struct core *core, bool is_heartbeat);

void old_copy_take_status(struct core *core, int peer, const Wire__PeerStatus *status);

/* For a handshake that ends in OLD_COPY. */
void old_copy_take_hello(struct core *core, const Wire__Hello *hello);

/* Marks the directory, and returns false, if the sender's log lacks a committed entry. */
bool old_copy_check_append(struct core *core, const Wire__Append *append);
