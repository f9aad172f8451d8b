/* Runs the commands that a script asks for: decides which it may, charges the running meter for
 * them, and sees to it that a logged script gets the same answers on every replica. */
#pragma once

#include "node/commands/command.h"

/* One run of a script, as its commands see it. */
struct script_caller {
    struct instance *instance;
    struct database *database; /* SELECT changes it */
    enum resp_version version;
    bool is_logged; /* every replica runs it */
    bool may_write;
    bool allows_oom;
    bool has_written;
    bool was_refused; /* a command, for lack of memory */
    bool is_seeded;
    struct random random; /* through script_random() */
};

/* How each command that is not like most is treated. One free() releases them. */
struct script_rules *script_rules_create(const struct command_table *commands);

/* Appends the command's reply, or an error, to `out`. It may stop the script instead. */
void script_call(const struct script_rules *rules, struct script_caller *caller,
                 const struct slice *argv, size_t argc, struct buffer *out);

struct random *script_random(struct script_caller *caller);
