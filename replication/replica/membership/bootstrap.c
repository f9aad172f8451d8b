#include "replication/replica/membership/bootstrap.h"

#include <stdio.h>
#include <sys/param.h>

#include "replication/io/disk.h"
#include "replication/replica/membership/own_address.h"

static const char *text_or_empty(const char *text)
{
    return text != NULL ? text : "";
}

/* `listed` is what the membership or the founders' list says of this node. */
static bool describe_self(struct identity *identity, const struct raft_node_options *options,
                          const struct member *listed, struct error *error)
{
    const struct placement *placement = &options->placement;
    struct member *self = &identity->peers[SELF];
    struct own_address own =
        own_address_choose(placement, listed, membership_find_name(options->founders, self->name));
    const char *address = own.text;
    const char *client_address = text_or_empty(placement->client_address);
    const char *port = strrchr(address, ':');
    char completed[2 * ADDRESS_MAX];
    (void)snprintf(completed, sizeof completed, "%.*s%s",
                   client_address[0] == ':' && port != NULL ? (int)(port - address) : 0, address,
                   client_address);

    self->role = options->as_replica ? MEMBER_REPLICA : MEMBER_VOTER;
    self->listens_at_address = own.is_listened_at;
    if (!member_set_zone(self, text_or_empty(placement->leader_zone), error))
        return false;
    memcpy(identity->leader_zone, self->zone, sizeof identity->leader_zone);
    return member_set_zone(self, text_or_empty(placement->zone), error) &&
           member_set_addresses(self, address, completed, error);
}

static bool note_contacts(struct identity *identity, const struct raft_node_options *options,
                          struct error *error)
{
    const struct member *self = identity_self(identity);
    for (int i = 0; i < options->founders->count; i++) {
        if (strcmp(options->founders->members[i].name, self->name) != 0)
            identity->contacts |=
                peer_bit(identity_add_peer(identity, &options->founders->members[i]));
    }
    if (options->contact == NULL)
        return true;
    if (self->address[0] == '\0')
        return error_set(error, 0,
                         "--join needs a --peer-listen that the others can dial, or "
                         "--peer-advertise");
    struct member contact = {0};
    if (!member_set_addresses(&contact, options->contact, "", error))
        return false;
    identity->contacts |= peer_bit(identity_add_peer(identity, &contact));
    return true;
}

/* An incarnation is at least the wall clock. Otherwise a directory that was put back to an older
 * copy would repeat one, and mistake old entries for the writes of its present clients. */
static uint64_t next_incarnation(const struct core *core)
{
    int64_t wall_ms = host_wall_ms(core->host);
    return MAX(core->journal.state.incarnation + 1, (uint64_t)MAX(wall_ms, 0));
}

static bool load_state(struct core *core, const struct raft_node_options *options,
                       struct error *error)
{
    struct store_state *state = &core->journal.state;
    const char *name = options->name;
    if (state->node_id == 0)
        state->node_id = core->host->random(core->host) | 1;
    if (state->name[0] == '\0') {
        (void)snprintf(state->name, sizeof state->name, "%s",
                       name != NULL ? name : options->founders->members[0].name);
    } else if (name != NULL && strcmp(name, state->name) != 0) {
        return error_set(error, 0, "it belongs to the node %s, not to %s; check --name and --dir",
                         state->name, name);
    }
    /* A founder writes the first entry just before the id. */
    const struct entry *first = log_membership(&core->journal.log);
    if (first != NULL && state->cluster_id == 0) {
        state->cluster_id = identity_cluster_id_of(entry_payload(first));
        state->joined_index = 1;
        state->may_found = false;
    }
    struct identity *identity = &core->identity;
    identity->cluster_id = state->cluster_id;
    identity->joined_index = state->joined_index;
    identity->incarnation = state->incarnation = next_incarnation(core);
    identity->cluster_version = cluster_version_or_oldest(state->cluster_version);
    identity->known = peer_bit(SELF);
    identity->peers[SELF].id = state->node_id;
    return member_set_name(&identity->peers[SELF], state->name, error);
}

/* The snapshot of a restored directory lists this node alone, under no real name. The entry that
 * corrects it comes before the name is saved, so after a crash it is only written again. */
static bool name_restored_node(struct core *core, const struct raft_node_options *options,
                               struct error *error)
{
    if (options->contact != NULL || options->as_replica)
        return error_set(error, 0,
                         "it was restored as a cluster of its own, so its first start takes "
                         "neither --join nor --role replica; a node that joins needs an empty one");
    struct membership alone = {.count = 1, .members = {*identity_self(&core->identity)}};
    struct buffer bytes = {0};
    membership_encode(&alone, &bytes);
    struct journal *journal = &core->journal;
    struct log_position next = {journal->log.last.index + 1, journal->state.term};
    struct entry *entry = entry_copy_of(next, ENTRY_MEMBERSHIP, buffer_slice(&bytes));
    buffer_release(&bytes);
    host_log(core->host, LOG_INFO, "starting a new cluster of one node from restored data");
    log_append(&journal->log, entry);
    return journal_write_now(journal, error) && identity_set_latest(&core->identity, entry, error);
}

static bool load(struct core *core, const struct raft_node_options *options, struct error *error)
{
    struct identity *identity = &core->identity;
    const struct entry *latest = log_membership(&core->journal.log);
    bool is_restored = core->journal.state.cluster_id != 0 && core->journal.state.name[0] == '\0';
    if (!load_state(core, options, error) ||
        (latest != NULL && !identity_set_latest(identity, latest, error)))
        return false;

    const struct member *self = identity_self(identity);
    const struct member *listed = membership_find_id(&identity->latest, self->id);
    if (listed == NULL || is_restored)
        listed = membership_find_name(options->founders, self->name);
    if (listed == NULL && identity->cluster_id == 0)
        return error_set(error, 0, "it belongs to the node %s, which is not in --cluster",
                         self->name);
    /* Until its log names the members, only a contact could tell it that it has been removed. */
    bool knows_members =
        identity->cluster_id != 0 && identity->latest_at.index >= identity->joined_index;
    return describe_self(identity, options, listed != NULL ? listed : self, error) &&
           (!is_restored || name_restored_node(core, options, error)) &&
           (knows_members || note_contacts(identity, options, error));
}

bool bootstrap_load_identity(struct core *core, const struct raft_node_options *options,
                             struct error *error)
{
    if (!load(core, options, error))
        return error_wrap(error, "cannot start in %s", core->disk->path);
    return core->identity.is_damaged || journal_save_state_now(&core->journal, error);
}

/* The table of peers is refilled from the membership, so every connection is closed first. */
static bool become_member(struct core *core, uint64_t cluster_id, uint64_t index,
                          struct error *error)
{
    struct identity *identity = &core->identity;
    links_close_all(core->links);
    identity->contacts = 0;
    identity->former_id = 0;
    core->journal.state.may_found = false;
    identity_forget_others(identity, 0);
    core->journal.state.cluster_id = identity->cluster_id = cluster_id;
    core->journal.state.joined_index = identity->joined_index = index;
    return journal_save_state_now(&core->journal, error);
}

/* The highest that each founder has told this node it supports. */
static uint32_t version_of_founders(const struct identity *identity,
                                    const struct membership *founders)
{
    uint32_t version = identity->support.max;
    for (int i = 0; i < founders->count; i++) {
        int peer = identity_find(identity, founders->members[i].id);
        if (peer != SELF)
            version = MIN(version, peer != NO_PEER ? identity->founder_versions[peer] : 0);
    }
    return version;
}

/* Every founder writes the membership, and an entry that raises the cluster to each version that
 * all support. Whoever is elected thus has them, and no client's entry comes first. Like any
 * raising entry they count only once committed: a founder that has heard of a rollback writes none.
 */
static bool write_first_entries(struct core *core, const struct membership *founders,
                                struct error *error)
{
    uint32_t version =
        MAX(core->identity.cluster_version, version_of_founders(&core->identity, founders));
    struct journal *journal = &core->journal;
    journal->state.term = 1;
    if (!journal_save_state_now(journal, error))
        return false;
    struct buffer bytes = {0};
    membership_encode(founders, &bytes);
    uint64_t cluster_id = identity_cluster_id_of(buffer_slice(&bytes));
    struct entry *first =
        entry_copy_of((struct log_position){1, 1}, ENTRY_MEMBERSHIP, buffer_slice(&bytes));
    buffer_release(&bytes);
    log_append(&journal->log, first);
    for (uint32_t next = CLUSTER_VERSION_OLDEST + 1; next <= version; next++)
        log_append(&journal->log, cluster_version_entry((struct log_position){next, 1}, next));
    return journal_write_now(journal, error) && become_member(core, cluster_id, 1, error);
}

bool bootstrap_form_if_possible(struct core *core, bool is_permitted, struct error *error)
{
    struct membership founders;
    FOR_EACH_PEER (core, peer) {
        if (core->identity.peers[peer].id == 0)
            return true;
    }
    identity_founders(&core->identity, &founders);
    if (membership_voter_count(&founders) == 0)
        return error_set(error, 0, "a new cluster needs a voter, and all have --role replica");
    return !is_permitted || write_first_entries(core, &founders, error);
}

/* A founder that is last to know writes the first entries too, since it may have to lead. */
bool bootstrap_enter(struct core *core, uint64_t cluster_id, const struct membership *membership,
                     uint64_t index, uint32_t version, struct error *error)
{
    core->journal.state.cluster_version = core->identity.cluster_version = version;
    if (index == 1)
        return write_first_entries(core, membership, error);
    if (!become_member(core, cluster_id, index, error))
        return false;
    for (int i = 0; i < membership->count; i++)
        core->identity.contacts |=
            peer_bit(identity_add_peer(&core->identity, &membership->members[i]));
    host_log(core->host, LOG_INFO, "joined the cluster");
    return true;
}

bool bootstrap_check_directory(const struct core *core, struct error *error)
{
    const struct store_state *state = &core->journal.state;
    if (state->removed_index != 0)
        return error_set(
            error, 0,
            "%s has been removed from the cluster; to have it join again as a new member, "
            "start it with an empty directory in place of %s",
            state->name, core->disk->path);
    return state->cluster_id == 0 || cluster_version_check(state->name, core->identity.support,
                                                           state->cluster_version, error);
}
