/* What a client queues between MULTI and EXEC: steps, in the form that a segment holds them. */
#include "node/commands/once.h"
#include "node/commands/proposal.h"
#include "node/commands/transaction.h"
#include "node/session/state.h"

static void run_queued(struct call *call)
{
    reply_status(call->reply, "QUEUED");
}

const struct command queued_command = {.run = run_queued};

bool queue_add(struct transaction *transaction, const struct call *call, struct error *error)
{
    if (transaction->aborted)
        return true; /* it will never run */
    unsigned flags = call->command->flags;
    transaction->command_bytes += step_encode(call, &transaction->steps).size;
    transaction->step_count++;
    transaction->write_count += (flags & COMMAND_WRITE) != 0;
    transaction->grows |= call_may_grow(call);
    transaction->needs_time |= (flags & COMMAND_NEEDS_TIME) != 0;
    if (transaction->command_bytes <= MAX_TRANSACTION_BYTES &&
        transaction->step_count <= MAX_TRANSACTION_COMMANDS)
        return true;
    return error_set(error, 0, "ERR a transaction may hold at most %d commands and %d MB",
                     MAX_TRANSACTION_COMMANDS, MAX_TRANSACTION_BYTES >> 20);
}

void queue_abort(struct transaction *transaction)
{
    transaction->aborted = transaction->open;
    buffer_release(&transaction->steps);
}

void queue_move_to_segment(struct transaction *transaction, struct segment *segment)
{
    struct unpacker in = unpacker_of(buffer_slice(&transaction->steps));
    while (transaction->write_count > 0 && in.left > 0) {
        struct step step = step_decode(&in);
        struct slice encoded = call_skip(&in);
        if ((step.command->flags & COMMAND_WRITE) != 0)
            proposal_add(&segment->client->sessions->proposal, encoded);
    }
    segment_add_steps(segment, buffer_slice(&transaction->steps), transaction->step_count);
    transaction_reset(transaction);
}
