/* Runs the commands that a script asks for, as far as their rows let it. */
#pragma once

#include "node/commands/command.h"

/* One run of a script, as its commands see it. */
struct script_caller {
    struct call_context context;
    struct database *database; /* SELECT changes it */
    enum resp_version version;
    bool is_metered; /* by the keyspace, as all are but logged ones at version 1 */
    bool may_write;
    bool allows_oom;
    bool has_written;
    bool was_refused; /* a command, for lack of memory */
    bool is_seeded;
    struct random random; /* through script_random() */
};

/* Appends the command's reply, or an error, to `out`. It may stop the script instead. */
void script_call(struct script_caller *caller, const struct slice *argv, size_t argc,
                 struct buffer *out);

struct random *script_random(struct script_caller *caller);
