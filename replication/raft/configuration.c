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
static void add_server(struct raft_configuration *configuration, const struct member *member,
                       int role)
{
    char address[sizeof "0123456789abcdef"];
    (void)snprintf(address, sizeof address, "%" PRIx64, member->id);
    int status = raft_configuration_add(configuration, member->id, address, role);
    assert(status == 0);
}

/* Never a spare, which gets no entries, and whose last heartbeat pins the library's timeout. */
static int library_role(const struct member *member)
{
    return member->role == MEMBER_VOTER ? RAFT_VOTER : RAFT_STANDBY;
}

/* The library gives no vote unless it finds itself. Others may need that vote, if the entry that
 * removes this node has not reached them. */
static void add_self_if_unlisted(struct raft_configuration *configuration,
                                 const struct membership *membership, const struct member *self)
{
    if (membership_find_id(membership, self->id) == NULL)
        add_server(configuration, self, RAFT_STANDBY);
}

struct raft_configuration adapter_configuration(const struct consensus *consensus,
                                                const struct membership *membership)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (int i = 0; i < membership->count; i++)
        add_server(&configuration, &membership->members[i], library_role(&membership->members[i]));
    add_self_if_unlisted(&configuration, membership, identity_self(consensus->identity));
    return configuration;
}

void adapter_overwrite_configuration(struct consensus *consensus)
{
    raft_configuration_close(&consensus->raft.configuration);
    consensus->raft.configuration = adapter_configuration(consensus, &consensus->identity->latest);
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
    if (!consensus->failed && consensus_role(consensus) == ROLE_FOLLOWER)
        adapter_overwrite_configuration(consensus);
}

/* The library would refuse the next change until it was told that this one had committed. Told at
 * once, it also never rolls anything back by itself. It takes over the configuration. */
static void declare_committed(struct consensus *consensus, uint64_t index,
                              struct raft_configuration configuration)
{
    struct raft_event event = {.type = RAFT_CONFIGURATION,
                               .configuration = {.index = index, .conf = configuration}};
    adapter_step(consensus, &event, NULL);
}

/* The library keeps its state for each follower by position unless their number changes, so a node
 * that replaces another would inherit its match index. The extra server goes with that same step.
 */
static void force_new_progress(struct consensus *consensus, const struct membership *membership)
{
    struct raft_configuration *old = &consensus->raft.configuration;
    const struct member unused = {.id = 2 * (uint64_t)INT64_MAX}; /* real ids are odd */
    /* Its check of the followers' free space, which none reports, would read past that state. */
    raft_set_capacity_threshold(&consensus->raft, 0);
    if (old->n == (unsigned)membership->count)
        add_server(old, &unused, RAFT_SPARE);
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
    force_new_progress(consensus, membership);
    adapter_step(consensus, &event, &(struct step_entries){.views = &view, .submitted = entry});
    raft_free(view.buf.base);
    declare_committed(consensus, position.index, configuration);
}
