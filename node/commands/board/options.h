/* The options of the LB reads, which come in any order, each at most once. A row's `variant` is
 * the place in argv where they start. */
#pragma once

#include "node/commands/command.h"

enum rank_style {
    RANKS_ORDINAL, /* 1 2 3 4 */
    RANKS_SHARED,  /* 1 2 2 4 */
    RANKS_DENSE,   /* 1 2 2 3 */
};

enum read_option {
    OPTION_RANKS = 1 << 0,
    OPTION_MEMBERS = 1 << 1, /* which takes all the words that are left */
    OPTION_PERIOD = 1 << 2,
    OPTION_WITHDATA = 1 << 3,
    OPTION_RELATIVE = 1 << 4,
    OPTION_FROM = 1 << 5,

    OPTIONS_OF_ROWS = OPTION_RANKS | OPTION_PERIOD | OPTION_WITHDATA,
};

struct OPTIONS_LAYOUT read_options {
    unsigned given;
    enum rank_style style;
    int64_t period; /* as period_find() takes it */
    size_t source;  /* the place in argv of the first of MEMBERS, or of FROM's key */

    /* Left to the command's own parser. */
    size_t offset;
    size_t count; /* or the radius */
};
OPTIONS_FIT(struct read_options);

/* Fills in the call's read_options. If MEMBERS is allowed, either it or FROM must be there. */
bool parse_read_options(struct call *call, unsigned allowed, struct error *error);

/* The parser of a read whose only option is PERIOD. */
bool parse_period_option(struct call *call, struct error *error);

/* These are for a command's row, and are safe on arguments that have not been parsed. */

size_t place_of_from_key(const struct call *call);

/* As period_has_ended(), for a read that names a period other than the current one. */
bool other_period_needs_time(const struct call *call, int64_t clock_ms);
