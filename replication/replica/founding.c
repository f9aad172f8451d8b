#include "replication/replica/founding.h"

#include <stdio.h>

#include "proto/protobuf.h"
#include "replication/io/disk.h"

static struct slice stored_membership(const struct store_contents *contents)
{
    if (contents->snapshot != NULL)
        return protobuf_slice(snapshot_reader_header(contents->snapshot)->membership);
    if (contents->memberships.count > 0)
        return entry_payload(contents->memberships.items[0]);
    return (struct slice){0};
}

bool founding_load_identity(struct core *core, const struct store_contents *contents,
                            const char *name, const struct membership *founders,
                            struct error *error)
{
    struct store_state *state = &core->journal.state;
    struct identity *identity = &core->identity;
    const char *path = core->disk->path;

    if (state->node_id == 0) {
        state->node_id = core->host->random(core->host) | 1;
        (void)snprintf(state->name, sizeof state->name, "%s",
                       name != NULL ? name : founders->members[0].name);
    } else if (name != NULL && strcmp(name, state->name) != 0) {
        return error_set(error, 0, "%s belongs to the node %s, not to %s; check --name and --dir",
                         path, state->name, name);
    }

    struct slice membership = stored_membership(contents);
    identity->membership = *founders;
    if (membership.size > 0 && !membership_decode(membership, &identity->membership, error))
        return error_wrap(error, "cannot open %s", path);
    /* The first entry is written just before the id. */
    if (membership.size > 0 && state->cluster_id == 0)
        state->cluster_id = identity_cluster_id_of(membership);

    identity->self = membership_find_name(&identity->membership, state->name);
    if (identity->self == NO_PEER)
        return error_set(error, 0, "%s belongs to the node %s, which is not in --cluster", path,
                         state->name);
    identity->membership.members[identity->self].id = state->node_id;
    identity->cluster_id = state->cluster_id;
    identity->incarnation = ++state->incarnation;
    return journal_save_state_now(&core->journal, error);
}

bool founding_form_cluster(struct core *core, struct error *error)
{
    struct journal *journal = &core->journal;
    struct buffer membership = {0};
    membership_encode(&core->identity.membership, &membership);
    struct entry *first =
        entry_copy_of((struct log_position){1, 1}, ENTRY_MEMBERSHIP, buffer_slice(&membership));
    buffer_release(&membership);
    uint64_t cluster_id = identity_cluster_id_of(entry_payload(first));

    journal->state.term = 1;
    if (!journal_save_state_now(journal, error)) {
        entry_release(first);
        return false;
    }
    if (!journal_append_now(journal, first, error))
        return false;
    journal->state.cluster_id = core->identity.cluster_id = cluster_id;
    return journal_save_state_now(journal, error);
}
