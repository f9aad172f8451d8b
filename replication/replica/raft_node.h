/* The Raft node: the half of replication that runs Raft. It knows nothing of what it replicates,
 * and talks to the other half, the applier, only by mail. Its parts are in the folders here:
 *
 *   replicate/   a write's way to the leader, to the followers, and to the applier
 *   read/        the read index
 *   snapshot/    log compaction, and sending and receiving snapshots
 *   membership/  bootstrap, joining, changes of members and of the leader
 *   health/      what nodes tell each other of their state, and the checks on that
 *
 * It has no threads, clock or I/O of its own. Events from the host and the network change its
 * state, and a turn then does whatever has become possible. */
#pragma once

#include "replication/applier/mail.h"
#include "replication/io/disk.h"
#include "replication/io/host.h"
#include "replication/io/network.h"
#include "replication/replica/core/options.h"

struct raft_node;

/* Checks and recovers the directory. It blocks, and starts no job. */
struct raft_node *raft_node_open(const struct raft_node_options *options, struct host *host,
                                 struct disk *disk, struct network *network, struct error *error);

/* Where the other members look for this node. Empty if there is no such place. */
const char *raft_node_peer_address(const struct raft_node *raft_node);

/* Call it after any event. Returns the monotonic time by which it must be called again. The last
 * mail is MAIL_STOPPED, and by then no job is running. */
uint64_t raft_node_turn(struct raft_node *raft_node, struct mail_queue *inbox,
                        struct mail_queue *outbox);

/* Takes what it has to say so far, without a turn. */
void raft_node_take_mail(struct raft_node *raft_node, struct mail_queue *outbox);

/* No job of the Raft node's may be running. Writes nothing. */
void raft_node_close(struct raft_node *raft_node);
