#include "replication/replica/membership/repair.h"

#include <errno.h>

#include "replication/replica/health/disk_space.h"
#include "replication/replica/health/divergence.h"

enum {
    DAY_MS = 24 * 3600 * 1000
};

static bool has_peer_address(const struct raft_node_options *options)
{
    return options->placement.peer_listen != NULL || options->placement.peer_advertise != NULL ||
           options->founders->count > 1 || options->founders->members[0].address[0] != '\0';
}

/* Whether a cluster could replace this node. `state` is zeros if that is lost. */
static bool may_find_help(const struct raft_node_options *options, const struct store_state *state)
{
    if (!has_peer_address(options) || options->max_cluster_version == CLUSTER_VERSION_OLDEST)
        return false;
    bool knows_others = options->contact != NULL || options->founders->count > 1;
    return state->node_id == 0 || (state->cluster_version > CLUSTER_VERSION_OLDEST &&
                                   (knows_others || state->has_had_peers));
}

static bool is_under_way(const struct repair_marker *marker, const struct store_state *state)
{
    return marker->stage == REPAIR_WAITING &&
           (state->node_id == 0 || state->node_id == marker->old_id);
}

/* Data that differs again so soon points to a fault that a repair does not cure. */
static bool differs_again(const struct repair_marker *marker, const struct core *core,
                          const struct store_state *state)
{
    return state->diverged_index != 0 && state->divergence == DIVERGED_DATA &&
           !is_under_way(marker, state) && marker->differed_ms != 0 &&
           host_wall_ms(core->host) < marker->differed_ms + DAY_MS;
}

/* The snapshot is read through now, as the applier would find damage only after this node has
 * begun to act as its old self. The code EBADMSG calls for a repair. */
static bool check_store(const struct repair_marker *marker, const struct core *core,
                        struct store *store, struct store_contents *contents, struct error *error)
{
    struct store_state *state = &contents->state;
    if (state->removed_index != 0)
        return !is_under_way(marker, state) ||
               error_set(error, EBADMSG, "a repair of %s was cut short", core->disk->path);
    if (differs_again(marker, core, state)) {
        state->divergence = DIVERGED_DATA_AGAIN;
        if (!store_save_state(store, state, error))
            return false;
    }
    return divergence_check_directory(state, core->disk, error) &&
           (contents->snapshot == NULL || snapshot_reader_check(contents->snapshot, error) ||
            advise_recovery(error));
}

static bool begin(struct repair_marker *marker, const struct core *core,
                  const struct store_state *state, struct error *error)
{
    if (is_under_way(marker, state))
        return true;
    marker->stage = REPAIR_WAITING;
    memcpy(marker->name, state->name, sizeof marker->name);
    marker->new_id = core->host->random(core->host) | 1;
    marker->old_id = state->node_id;
    marker->joined_index = state->joined_index;
    if (store_state_has_wrong_data(state))
        marker->differed_ms = host_wall_ms(core->host);
    return repair_marker_save(core->disk, marker, error);
}

static bool wait_without_store(const struct repair_marker *marker, struct core *core,
                               struct store_contents *contents)
{
    *contents = (struct store_contents){.state.node_id = marker->new_id, .first_index = 1};
    memcpy(contents->state.name, marker->name, sizeof marker->name);
    journal_init(&core->journal, core->host, NULL, contents);
    core->identity.is_damaged = core->identity.never_founds = true;
    core->identity.former_id = marker->old_id;
    host_log(
        core->host, LOG_WARNING,
        "repairing this node: it asks the cluster to replace its old self, and keeps its files");
    return true;
}

/* No damage undoes the decision that a node stays out. */
static bool stays_out(const struct repair_marker *marker, const struct store_state *state)
{
    return (state->removed_index != 0 && !is_under_way(marker, state)) ||
           (state->diverged_index != 0 && !divergence_is_repairable(state));
}

bool repair_open_journal(struct repair *repair, struct core *core,
                         const struct raft_node_options *options, struct store_contents *contents,
                         struct error *error)
{
    struct repair_marker *marker = &repair->marker;
    repair->segment_size = disk_space_segment_size(core->disk, options->segment_size);
    *contents = (struct store_contents){0};
    if (!repair_marker_load(core->disk, marker, error))
        return false;
    if (marker->stage == REPAIR_MOVING)
        return wait_without_store(marker, core, contents);

    struct store *store = store_open(core->disk, repair->segment_size, contents, error);
    if (contents->dropped.text[0] != '\0')
        host_log(core->host, LOG_WARNING, "%s", contents->dropped.text);
    bool has_help = may_find_help(options, &contents->state);
    if (store != NULL && (!has_help || check_store(marker, core, store, contents, error))) {
        journal_init(&core->journal, core->host, store, contents);
        core->identity.never_founds = marker->exists;
        return true;
    }
    struct store_state state = contents->state;
    store_contents_release(contents);
    store_close(store);
    if (error->code != EBADMSG || !has_help || stays_out(marker, &state))
        return false;
    host_log(core->host, LOG_WARNING, "%s", error->text);
    return begin(marker, core, &state, error) && wait_without_store(marker, core, contents);
}

bool repair_forbid_founding(struct repair *repair, struct core *core, struct error *error)
{
    core->identity.never_founds = true;
    return repair->marker.exists || repair_marker_save(core->disk, &repair->marker, error);
}

bool repair_replace_store(struct repair *repair, struct core *core, struct error *error)
{
    if (!repair_marker_set_aside(core->disk, &repair->marker, error))
        return false;
    host_log(core->host, LOG_WARNING,
             "the old files are now in %s/%s; delete that once you no longer need it",
             core->disk->path, repair_marker_folder(&repair->marker).text);
    struct store_contents contents;
    struct store *store = store_open(core->disk, repair->segment_size, &contents, error);
    if (store == NULL)
        return false;
    contents.state = core->journal.state;
    journal_release(&core->journal);
    journal_init(&core->journal, core->host, store, &contents);
    store_contents_release(&contents);
    core->identity.is_damaged = false;
    return true;
}
