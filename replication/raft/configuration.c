/* The membership, as the library gets to see it.
 *
 * A follower's library files a configuration entry under the wrong index unless it starts its
 * message, and can roll back two configurations when one is cut off. So it is never shown one. The
 * log knows which membership is in force, and that is put straight into the library. Only a leader
 * goes through an entry, since the library must then resize what it keeps on each follower. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "replication/raft/adapter.h"

/* The library only needs addresses to differ, which names do not while an old log is replayed. */
static void add_server(struct raft_configuration *configuration, uint64_t id, int role)
{
    char address[sizeof "0123456789abcdef"];
    (void)snprintf(address, sizeof address, "%" PRIx64, id);
    int status = raft_configuration_add(configuration, id, address, role);
    assert(status == 0);
}

/* A member that does not vote is a standby, never a spare, which would pin the library's timeout in
 * the past. This node is there even before the log names it, so that it can be asked for its vote.
 */
struct raft_configuration adapter_configuration(const struct consensus *consensus,
                                                const struct membership *membership)
{
    uint64_t own_id = identity_self(consensus->identity)->id;
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (int i = 0; i < membership->count; i++) {
        const struct member *member = &membership->members[i];
        add_server(&configuration, member->id,
                   member->role == MEMBER_VOTER ? RAFT_VOTER : RAFT_STANDBY);
    }
    if (membership_find_id(membership, own_id) == NULL)
        add_server(&configuration, own_id, RAFT_STANDBY);
    return configuration;
}

void adapter_follow_membership(struct consensus *consensus)
{
    struct identity *identity = consensus->identity;
    const struct entry *latest = log_membership(&consensus->journal->log);
    const struct entry *committed = log_committed_membership(&consensus->journal->log);
    if (latest == NULL || consensus->failed)
        return;
    if (committed->index != identity->committed_index)
        consensus->failed = !identity_set_committed(identity, committed, &consensus->failure);
    if (consensus->failed ||
        (latest->index == identity->latest_at.index && latest->term == identity->latest_at.term))
        return;
    consensus->failed = !identity_set_latest(identity, latest, &consensus->failure);
    if (!consensus->failed && consensus_role(consensus) == ROLE_FOLLOWER) {
        raft_configuration_close(&consensus->raft.configuration);
        consensus->raft.configuration = adapter_configuration(consensus, &identity->latest);
    }
}

void consensus_submit_membership(struct consensus *consensus, const struct membership *membership)
{
    const struct log *log = &consensus->journal->log;
    assert(consensus_can_submit(consensus) && consensus_has_committed_in_term(consensus));
    assert(log_membership(log) == log_committed_membership(log));
    struct log_position position = {log->last.index + 1, adapter_term(consensus)};
    struct buffer bytes = {0};
    membership_encode(membership, &bytes);
    struct entry *entry = entry_copy_of(position, ENTRY_MEMBERSHIP, buffer_slice(&bytes));
    buffer_release(&bytes);

    struct raft_configuration configuration = adapter_configuration(consensus, membership);
    struct raft_entry view = {.term = position.term, .type = RAFT_CHANGE};
    int status = raft_configuration_encode(&configuration, &view.buf);
    assert(status == 0);
    struct raft_event event = {.type = RAFT_SUBMIT, .submit = {&view, 1}};
    adapter_step(consensus, &event, &(struct step_entries){.views = &view, .submitted = entry});
    raft_free(view.buf.base);

    /* The library takes it for committed, and so never rolls anything back by itself. */
    event = (struct raft_event){.type = RAFT_CONFIGURATION,
                                .configuration = {.index = position.index, .conf = configuration}};
    adapter_step(consensus, &event, NULL);
}
