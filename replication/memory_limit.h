/* How a cluster keeps within its memory. Nodes differ in what they have allocated, so none may
 * go by its own figure when it applies an entry. The leader judges, by the smallest limit of the
 * voters within its reach, and stamps each entry with the result. A replay goes by those stamps.
 *
 * That judgement is older than the entries in flight. So the state machine keeps a running total of
 * charges that is equal on every node, and the stamp says how far that total may go. From cluster
 * version 2 all growth is charged. A use and a total that any node has measured together then give
 * a safe ceiling, however old they are: age only makes it lower than it need be. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "replication/entry.h"

enum {
    /* A node reports a change at once if it is this share of the limit, and otherwise this soon. */
    MEMORY_STEP_DIVISOR = 256,
    MEMORY_REPORT_MS = 50,
};

struct memory_use {
    uint64_t limit_bytes; /* 0 for none */
    uint64_t used_bytes;  /* 0 if it is not known */
    uint64_t charged_bytes;
};

struct memory_report {
    struct memory_use use;
    struct log_position applied; /* when it was measured */
};

/* All zeros forbids nothing. */
struct memory_stamp {
    bool over_limit;
    uint64_t charge_ceiling; /* the total must stay below this; 0 for no ceiling */
    bool short_of_disk;      /* is why `over_limit` is set. It only changes the error's text. */
};

static inline bool memory_is_over_limit(struct memory_use use)
{
    return use.limit_bytes != 0 && use.used_bytes >= use.limit_bytes;
}

/* The ceiling lies an eighth past the limit, which is room for the writes that free memory but need
 * some to do so. */
static inline struct memory_stamp memory_stamp_for(struct memory_use use)
{
    if (use.limit_bytes == 0)
        return (struct memory_stamp){0};
    uint64_t most_bytes = use.limit_bytes + use.limit_bytes / 8;
    uint64_t room_bytes = most_bytes > use.used_bytes ? most_bytes - use.used_bytes : 0;
    return (struct memory_stamp){.over_limit = memory_is_over_limit(use),
                                 .charge_ceiling = use.charged_bytes + room_bytes + 1};
}
