/* How far a voter has been seen to get. Neither number ever goes back on a sound directory, so one
 * that falls short of a sighting is an old copy. */
#pragma once

#include <stdint.h>

enum {
    SIGHTINGS_MAX = 9 /* what the state files have room for */
};

struct voter_sighting {
    uint64_t id; /* 0 in a free place */
    uint64_t term;
    uint64_t index; /* of a committed entry that was on its disk */
};
