/* MULTI and WATCH.
 *
 * A transaction goes into the log as an opening call followed by its writes, all in one proposal,
 * which is what makes it atomic. The opening call carries what was watched, decides on every
 * replica alike whether that has changed, and if so has the calls after it skipped. The origin also
 * runs the transaction's reads, at their places. One without writes is only a read. */
#pragma once

#include "node/commands/command.h"

bool command_is_exec(const struct command *command);

/* The opening call's row and arguments. They borrow from `transaction` and from the struct. */
struct opening {
    const struct command *command;
    struct slice argv[3];
    char write_count[24];
};

void transaction_prepare_opening(const struct transaction *transaction, struct opening *opening);

/* Leaves MULTI, and forgets what was watched. */
void transaction_reset(struct transaction *transaction);
