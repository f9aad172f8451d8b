#include "replication/replica/membership/replacement.h"

#include "replication/replica/health/member_health.h"

enum {
    REPORT_LIFETIME_MS = 10 * HEARTBEAT_MS
};

static uint64_t now_ms(const struct core *core)
{
    return core->host->monotonic_ms(core->host);
}

void replacement_note_joined(struct replacement *replacement, const struct core *core)
{
    replacement->new_until_ms = now_ms(core) + REPLACEMENT_ABSENCE_MS;
}

void replacement_link_changed(struct replacement *replacement, const struct core *core, int peer)
{
    replacement->of[peer].id = core_member(core, peer)->id;
    replacement->of[peer].absent_ms = now_ms(core) + REPLACEMENT_ABSENCE_MS;
    replacement->of[peer].absent = 0;
}

void replacement_take_absences(struct replacement *replacement, const struct core *core, int peer,
                               const Wire__Absences *absences)
{
    replacement->of[peer].reported_ms = now_ms(core);
    replacement->of[peer].absent = 0;
    for (size_t i = 0; i < absences->n_ids; i++) {
        int absentee = identity_find(&core->identity, absences->ids[i]);
        if (absentee != NO_PEER)
            replacement->of[peer].absent |= peer_bit(absentee);
    }
}

static peer_set absent_here(const struct replacement *replacement, const struct core *core)
{
    peer_set absent = 0;
    FOR_EACH_IN (core->identity.members & ~core_linked_peers(core) & ~peer_bit(SELF), peer) {
        if (replacement->of[peer].id == core_member(core, peer)->id &&
            core->alarm.now_ms >= replacement->of[peer].absent_ms)
            absent |= peer_bit(peer);
    }
    return absent;
}

/* As far as the voters that the leader hears can tell. A starved one keeps its links, and would
 * hold a repair up for good if its report were awaited. */
static peer_set absent_everywhere(const struct replacement *replacement, const struct core *core)
{
    peer_set absent = absent_here(replacement, core);
    FOR_EACH_IN (core_voters(core) & member_health_heard(core) & ~peer_bit(SELF), peer) {
        bool is_fresh = core->alarm.now_ms < replacement->of[peer].reported_ms + REPORT_LIFETIME_MS;
        absent &= is_fresh ? replacement->of[peer].absent : 0;
    }
    return absent;
}

static enum obstacle find_obstacle(const struct core *core, peer_set absent, int peer)
{
    if (consensus_leader(core->consensus) == NO_PEER)
        return OBSTACLE_NO_MAJORITY;
    if (!peer_set_has(absent, peer))
        return OBSTACLE_RECENT_LINK;
    FOR_EACH_IN (core->identity.members & ~core_voters(core) & ~absent, other) {
        if (membership_find_id(&core->identity.latest, core_member(core, other)->id)->role ==
            MEMBER_JOINING)
            return OBSTACLE_ANOTHER_JOINS;
    }
    return OBSTACLE_NONE;
}

static void report(struct core *core, peer_set absent)
{
    uint64_t ids[PEERS_MAX];
    Wire__Absences absences = WIRE__ABSENCES__INIT;
    absences.ids = ids;
    FOR_EACH_IN (absent, peer)
        ids[absences.n_ids++] = core_member(core, peer)->id;
    FOR_EACH_PEER (core, peer)
        core_send(core, peer, &absences.base);
}

void replacement_review(struct replacement *replacement, struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        if (replacement->of[peer].id == core_member(core, peer)->id)
            continue;
        replacement_link_changed(replacement, core, peer);
        if (core->alarm.now_ms < replacement->new_until_ms)
            replacement->of[peer].absent_ms = 0;
    }
    if (core->identity.cluster_version == CLUSTER_VERSION_OLDEST)
        return;
    if (absent_here(replacement, core) != 0)
        report(core, absent_here(replacement, core));
    peer_set absent = absent_everywhere(replacement, core);
    FOR_EACH_IN (core->identity.known, peer)
        core->identity.obstacles[peer] = find_obstacle(core, absent, peer);
}

bool replacement_is_due(const struct replacement *replacement, const struct core *core,
                        const char *name, peer_set healthy, struct error *reason)
{
    const struct member *former = membership_find_name(&core->identity.latest, name);
    enum obstacle obstacle = OBSTACLE_NO_MAJORITY;
    if (former != NULL && core->identity.cluster_version > CLUSTER_VERSION_OLDEST &&
        consensus_has_led_for_a_timeout(core->consensus) &&
        core_has_majority(core, healthy | peer_bit(SELF)))
        obstacle = find_obstacle(core, absent_everywhere(replacement, core),
                                 identity_find(&core->identity, former->id));
    return obstacle == OBSTACLE_NONE ||
           error_set(reason, 0, "%s is waiting for %s", name, obstacle_text(obstacle));
}

const char *obstacle_text(uint32_t obstacle)
{
    switch (obstacle) {
    case OBSTACLE_RECENT_LINK:
        return "that member to have had no link to any voter for 10 s. If it is alive, this node "
               "needs a --name of its own";
    case OBSTACLE_ANOTHER_JOINS:
        return "another node that is joining to catch up, since one is repaired at a time";
    default:
        return "a healthy majority of the voters. Start those that are down; if a majority is lost "
               "for good, use rankd restore on a survivor's directory";
    }
}
