#include "replication/replica/health/divergence.h"

#include <errno.h>
#include <inttypes.h>

#include "replication/storage/files.h"

void divergence_mark(struct core *core, enum divergence divergence, uint64_t index)
{
    struct store_state *state = &core->journal.state;
    if (state->diverged_index != 0)
        return;
    state->diverged_index = index;
    state->divergence = divergence;
    journal_state_changed(&core->journal);
}

bool divergence_is_repairable(const struct store_state *state)
{
    return state->divergence == DIVERGED_DATA || state->divergence == DIVERGED_OLD_COPY;
}

bool divergence_check_directory(const struct store_state *state, const struct disk *disk,
                                struct error *error)
{
    if (state->diverged_index == 0)
        return true;
    if (state->divergence == DIVERGED_OVERRULED)
        return error_set(
            error, 0,
            "the leader lacks entries up to log index %" PRIu64 " that were committed, "
            "so acknowledged writes are missing from the cluster. %s keeps them: get "
            "them with rankd restore, or give them up by starting on an empty directory",
            state->diverged_index, disk->path);
    if (state->divergence == DIVERGED_OLD_COPY)
        error_set(error, EBADMSG,
                  "%s is an old copy of this node's directory, or the disk has lost synced writes",
                  disk->path);
    else
        error_set(
            error, EBADMSG,
            "the data in %s differs from that of the cluster's majority at log index %" PRIu64,
            disk->path, state->diverged_index);
    if (divergence_is_repairable(state))
        return advise_recovery(error);
    return error_set(error, 0,
                     "%s, for the second time in a day, so this node stays stopped; check the "
                     "machine's memory, and start it on an empty directory",
                     error->text);
}
