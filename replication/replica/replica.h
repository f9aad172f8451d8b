/* The half of replication that runs Raft: the log, the links to the peers, elections, snapshots in
 * transit. It knows nothing of what it replicates, and talks to the applier only by mail.
 *
 * It has no threads, clock or I/O of its own. Events from the host and the network change its
 * state, and a turn then does whatever has become possible. */
#pragma once

#include "replication/io/disk.h"
#include "replication/io/host.h"
#include "replication/io/network.h"
#include "replication/mail.h"
#include "replication/replica/options.h"

struct replica;

/* Checks and recovers the directory. It blocks, and starts no job. */
struct replica *replica_open(const struct replica_options *options, struct host *host,
                             struct disk *disk, struct network *network, struct error *error);

/* Where the other members look for this node. Empty if there is no such place. */
const char *replica_peer_address(const struct replica *replica);

/* Call it after any event. Returns the monotonic time by which it must be called again. The last
 * mail is MAIL_STOPPED, and by then no job is running. */
uint64_t replica_turn(struct replica *replica, struct mail_queue *inbox, struct mail_queue *outbox);

/* Takes what it has to say so far, without a turn. */
void replica_take_mail(struct replica *replica, struct mail_queue *outbox);

bool replica_has_stopped(const struct replica *replica);

/* No job of the replica's may be running. Writes nothing. */
void replica_close(struct replica *replica);
