#include "node/clients/transaction.h"

#include "node/clients/limits.h"
#include "node/commands/table.h"

static bool may_grow(const struct call *call)
{
    struct call inner;
    struct error unused;
    if (call->command->keys.wrapped_at != NULL && call_unwrap(call, &inner, &unused))
        return may_grow(&inner);
    return (call->command->flags & COMMAND_GROWS) != 0;
}

bool transaction_queue(struct transaction *transaction, const struct call *call,
                       struct error *error)
{
    if (transaction->aborted)
        return true; /* it will never run */
    unsigned flags = call->command->flags;
    steps_add(&transaction->steps, call, &transaction->writes);
    transaction->write_count += (flags & COMMAND_WRITE) != 0;
    transaction->grows |= may_grow(call);
    transaction->needs_time |= (flags & COMMAND_NEEDS_TIME) != 0;
    if (call->command->needs_time != NULL) /* EXEC may come at any time */
        transaction->needs_time |= call->command->needs_time(call, INT64_MAX);
    return (transaction->steps.command_bytes <= MAX_TRANSACTION_BYTES &&
            transaction->steps.count <= MAX_TRANSACTION_COMMANDS) ||
           error_set(error, 0, "ERR a transaction may hold at most %d commands and %d MB",
                     MAX_TRANSACTION_COMMANDS, MAX_TRANSACTION_BYTES >> 20);
}

void transaction_abort(struct transaction *transaction)
{
    transaction->aborted = transaction->open;
    buffer_release(&transaction->steps.bytes);
    buffer_release(&transaction->writes);
    transaction->steps.write_bytes = transaction->steps.list_bytes = 0;
}

void transaction_forget_watches(struct transaction *transaction)
{
    buffer_release(&transaction->watches);
    transaction->unanswered_watches = 0;
}

void transaction_reset(struct transaction *transaction)
{
    transaction_forget_watches(transaction);
    transaction_abort(transaction);
    *transaction = (struct transaction){0};
}
