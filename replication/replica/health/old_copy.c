#include "replication/replica/health/old_copy.h"

#include <inttypes.h>
#include <sys/param.h>

#include "replication/replica/health/divergence.h"

/* A torn tail counts, since the node acts in elections as if it still had it. */
static void note_own_progress(struct core *core)
{
    core->identity.own_progress.term = core_term(core);
    core->identity.own_progress.index =
        MAX(core->journal.log.last.index, core->journal.state.torn_tail.index);
}

void old_copy_init(struct core *core)
{
    memcpy(core->identity.sightings, core->journal.state.sightings,
           sizeof core->identity.sightings);
    note_own_progress(core);
}

/* NULL if it has none, and all are in use. A place stays taken while its node is a member. */
static struct voter_sighting *sighting_of(struct identity *identity, int peer)
{
    struct voter_sighting *free = NULL;
    for (int i = 0; i < SIGHTINGS_MAX; i++) {
        if (identity->sightings[i].id == identity->peers[peer].id)
            return &identity->sightings[i];
    }
    for (int i = 0; i < SIGHTINGS_MAX && peer_set_has(identity->voters, peer); i++) {
        int holder = identity_find(identity, identity->sightings[i].id);
        if (holder == NO_PEER || (free == NULL && !peer_set_has(identity->voters, holder)))
            free = &identity->sightings[i];
    }
    if (free != NULL)
        *free = (struct voter_sighting){.id = identity->peers[peer].id};
    return free;
}

static void note_sighting(struct core *core, int peer, uint64_t term, uint64_t index)
{
    struct voter_sighting *sighting = sighting_of(&core->identity, peer);
    if (sighting != NULL) {
        sighting->term = MAX(sighting->term, term);
        sighting->index = MAX(sighting->index, index);
    }
}

/* The leader knows of acknowledgements that their senders did not live to report. */
static void note_acknowledgements(struct core *core)
{
    FOR_EACH_IN (core_voters(core) & ~peer_bit(SELF), peer)
        note_sighting(
            core, peer, 0,
            MIN(consensus_match_index(core->consensus, peer), core->journal.log.commit_index));
}

static struct log_position last_committed(const struct core *core)
{
    const struct log *log = &core->journal.log;
    struct log_position saved = core->journal.state.committed;
    return saved.index > log->commit_index ? saved : log_position_at(log, log->commit_index);
}

void old_copy_turn(struct core *core, bool is_heartbeat)
{
    struct store_state *state = &core->journal.state;
    note_own_progress(core);
    if (is_heartbeat && core_is_leader(core))
        note_acknowledgements(core);
    if (state->cluster_version <= CLUSTER_VERSION_OLDEST)
        return;
    state->committed = last_committed(core);
    if (is_heartbeat)
        memcpy(state->sightings, core->identity.sightings, sizeof state->sightings);
    if (!state->has_had_peers && core->identity.latest.count > 1) {
        state->has_had_peers = true;
        journal_state_changed(&core->journal);
    }
}

static void mark(struct core *core, const char *witness, uint64_t term, uint64_t index)
{
    uint64_t last_index = core->journal.log.last.index;
    if (core->journal.state.diverged_index == 0)
        host_log(core->host, LOG_WARNING,
                 "%s has seen this node in term %" PRIu64 " and with log entry %" PRIu64
                 ", but it is in term %" PRIu64 " and its log ends at %" PRIu64,
                 witness, term, index, core_term(core), last_index);
    divergence_mark(core, DIVERGED_OLD_COPY, last_index + 1);
}

/* The leader would never send again what has been acknowledged in its term, committed or not. A
 * node with a torn tail has raised its term, so it is not caught here. */
void old_copy_take_status(struct core *core, int peer, const Wire__PeerStatus *status)
{
    note_sighting(core, peer, status->term, status->committed_index);
    if (status->term == core_term(core) &&
        status->acknowledged_index > core->journal.log.last.index)
        mark(core, core_member(core, peer)->name, status->term, status->acknowledged_index);
}

void old_copy_take_hello(struct core *core, const Wire__Hello *hello)
{
    mark(core, hello->sender->name, hello->seen_term, hello->seen_index);
}

/* Whether a log that has the entry at `theirs` cannot have the committed one. */
static bool contradicts(const struct log *log, struct log_position committed,
                        struct log_position theirs)
{
    if (theirs.index >= committed.index)
        return theirs.index == committed.index ? theirs.term != committed.term
                                               : theirs.term < committed.term;
    uint64_t own_term = log_has(log, committed) ? log_term_at(log, theirs.index) : 0;
    return own_term != 0 ? theirs.term != own_term : theirs.term > committed.term;
}

bool old_copy_check_append(struct core *core, const Wire__Append *append)
{
    const struct log *log = &core->journal.log;
    struct log_position committed = last_committed(core);
    if (append->term < MAX(core_term(core), committed.term) || committed.index == 0)
        return true;
    struct log_position theirs = {append->previous_index, append->previous_term};
    bool is_lost = contradicts(log, committed, theirs);
    for (size_t i = 0; !is_lost && i < append->n_entries && theirs.index < committed.index; i++) {
        theirs = (struct log_position){theirs.index + 1, append->entries[i]->term};
        is_lost = contradicts(log, committed, theirs);
    }
    if (is_lost)
        divergence_mark(core, DIVERGED_OVERRULED, committed.index);
    return !is_lost;
}
