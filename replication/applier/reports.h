/* What the applier reports to the Raft node as it goes. Mail may have to wake a thread, so each
 * report waits until it has enough to say. */
#pragma once

#include "replication/applier/mail.h"
#include "replication/io/alarm.h"
#include "replication/memory_limit.h"

struct reports {
    uint64_t applied_weight; /* since the last report */
    struct buffer digests;   /* a uint64_t for each entry applied since the last report */
    uint64_t digests_ms;
    struct memory_report memory; /* the last */
    uint64_t memory_ms;          /* when the next is due, if little has changed; 0 at first */
    struct size_report sizes;    /* the last */
};

/* Makes room in the apply queue. */
void reports_send_applied(struct reports *reports, struct mail_queue *outbox);

/* For the consistency check. */
void reports_add_digest(struct reports *reports, uint64_t digest);
void reports_send_digests(struct reports *reports, uint64_t applied_index, struct alarm *alarm,
                          struct mail_queue *outbox);

/* For memory_limit.h. `limit_bytes` is the cluster's. */
void reports_send_memory(struct reports *reports, struct memory_report report, uint64_t limit_bytes,
                         struct alarm *alarm, struct mail_queue *outbox);

/* For replica/health/disk_space.h, and for peers that wait for their turn at a snapshot. */
void reports_send_sizes(struct reports *reports, struct size_report report, bool disk_is_tight,
                        struct mail_queue *outbox);
