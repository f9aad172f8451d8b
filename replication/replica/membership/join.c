#include "replication/replica/membership/join.h"

#include <sys/param.h>

#include "replication/replica/membership/bootstrap.h"
#include "replication/replica/membership/replacement.h"

enum {
    LISTEN_MS = 600,   /* for a redial and a Hello over a long link */
    SILENCE_MS = 5000, /* after which its contact may be gone */
    FIRST_REMINDER_MS = 5000,
    REMINDER_INTERVAL_MS = 60000,
    NEWS_INTERVAL_MS = 2000, /* members may differ on what the obstacle is */
};

void join_init(struct join *join, const struct core *core, const struct raft_node_options *options)
{
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    bool can_be_dialled = core_member(core, SELF)->address[0] != '\0';
    join->lacks_init = (can_be_dialled || options->placement.peer_listen != NULL) &&
                       core->identity.contacts == 0 && !core->journal.state.may_found;
    join->bootstrap_ms = can_be_dialled ? now_ms + LISTEN_MS : 0;
    join->remind_ms = now_ms + (join->lacks_init ? LISTEN_MS : FIRST_REMINDER_MS);
    join->heard_ms = now_ms;
    join->give_up_ms = NEVER;
    if (core->identity.is_damaged)
        join->heard_index = join->repair.marker.joined_index;
}

void join_take_hello(struct join *join, const struct core *core, const Wire__Hello *hello,
                     const struct handshake *handshake)
{
    if (handshake->outcome == HANDSHAKE_ADMITTED && join->admission.cluster_id == 0)
        join->admission = (struct admission){hello->cluster_id, hello->membership_index,
                                             cluster_version_or_oldest(hello->cluster_version),
                                             handshake->membership};
    if (handshake->outcome == HANDSHAKE_ADMITTED || hello->membership_index < join->heard_index ||
        hello->cluster_version < join->heard_version)
        return;
    join->heard_ms = core->host->monotonic_ms(core->host);
    join->heard_index = hello->membership_index;
    join->heard_version = hello->cluster_version;
    bool is_under_way = hello->peer_id == core_member(core, SELF)->id;
    join->obstacle = is_under_way ? OBSTACLE_NONE : hello->obstacle;
    join->name_holder =
        handshake->outcome == HANDSHAKE_NAME_HELD
            ? membership_find_name(&handshake->membership, core_member(core, SELF)->name)->id
            : 0;
    if (handshake->outcome != HANDSHAKE_TURNED_AWAY) {
        join->give_up_ms = NEVER;
        return;
    }
    join->refusal = handshake->reason;
    join->give_up_ms = MIN(join->give_up_ms, core->host->monotonic_ms(core->host) + LISTEN_MS);
}

static void tell_obstacle(struct join *join, const struct core *core)
{
    join->told_obstacle = obstacle_text(join->obstacle);
    join->tell_ms = core->alarm.now_ms + NEWS_INTERVAL_MS;
    host_log(core->host, LOG_WARNING,
             "to replace the member %s, whose directory it lacks, this node is waiting for %s",
             core_member(core, SELF)->name, join->told_obstacle);
}

static void say_what_is_awaited(struct join *join, const struct core *core)
{
    if (join->name_holder != 0 || core->identity.is_damaged) {
        tell_obstacle(join, core);
    } else if (join->heard_index != 0) {
        host_log(core->host, LOG_WARNING,
                 "still waiting to be added to the cluster, which takes a majority of its voters");
    } else if (core->identity.never_founds) {
        host_log(
            core->host, LOG_WARNING,
            "waiting to hear from the cluster that %s was meant to rejoin; to found a new one, "
            "empty that directory",
            core->disk->path);
    } else if (join->lacks_init) {
        host_log(
            core->host, LOG_WARNING,
            "in no cluster yet: waiting for one that has this node as a member to dial it. To "
            "found a new one, stop it and run rankd init --dir %s; to enter one, give it --join",
            core->disk->path);
    }
    FOR_EACH_IN (join->heard_index == 0 ? core->identity.contacts : 0, peer) {
        if (core_member(core, peer)->id == 0)
            host_log(core->host, LOG_WARNING, "in no cluster yet: still waiting for the node at %s",
                     core_member(core, peer)->address);
    }
}

/* Its Hellos name the member that it is to replace, so new ones go out at once. */
static bool ask_to_replace(struct join *join, struct core *core, struct error *error)
{
    if (core->identity.former_id != join->name_holder) {
        core->identity.former_id = join->name_holder;
        links_close_all(core->links);
    }
    if (join->obstacle != OBSTACLE_NONE && obstacle_text(join->obstacle) != join->told_obstacle &&
        alarm_due(&core->alarm, join->tell_ms))
        tell_obstacle(join, core);
    return repair_forbid_founding(&join->repair, core, error);
}

bool join_turn(struct join *join, struct core *core, struct error *error)
{
    const struct admission *admission = &join->admission;
    if (admission->cluster_id != 0)
        return (!core->identity.is_damaged || repair_replace_store(&join->repair, core, error)) &&
               bootstrap_enter(core, admission->cluster_id, &admission->membership,
                               admission->index, admission->version, error);
    if (join->give_up_ms != NEVER) {
        *error = join->refusal;
        return !alarm_due(&core->alarm, join->give_up_ms);
    }
    if (join->name_holder != 0 && !ask_to_replace(join, core, error))
        return false;
    if (alarm_repeat(&core->alarm, &join->remind_ms, REMINDER_INTERVAL_MS))
        say_what_is_awaited(join, core);
    if (alarm_due(&core->alarm, join->heard_ms + SILENCE_MS))
        core->identity.heeds_any_dial = true;
    return !alarm_due(&core->alarm, join->bootstrap_ms) ||
           bootstrap_form_if_possible(core, !join->lacks_init && !core->identity.never_founds,
                                      error);
}
