#pragma once

/* Which of rankd's own limits has stopped a command. */
enum stop {
    STOP_NONE,
    STOP_WORK,
    STOP_MEMORY,  /* a script's own */
    STOP_CEILING, /* the node's */
    STOP_OVERDUE, /* a read has met a key that it may not see: see alarms.h */
};
