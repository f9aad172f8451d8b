/* Counts RESP2 replies as they stream past, without building them. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"

struct reply_counts {
    uint64_t replies;
    uint64_t errors; /* those inside arrays too */
    uint64_t blanks; /* replies that are nil, 0 or an empty array: the command found nothing */
};

/* How far one connection is into a reply. All zeros is between two replies. */
struct reply_position {
    int64_t items_left;
};

/* Counts the whole items at the front of `input`, and drops them. Prints the first error reply. */
void replies_scan(struct reply_position *position, struct buffer *input,
                  struct reply_counts *counts);
