#include "replication/replica/standings.h"

#include <sys/param.h>

#include "proto/base/memory.h"

peer_set standings_heard(const struct core *core)
{
    return peer_bit(SELF) | (consensus_listeners(core->consensus) & core_linked_peers(core));
}

static bool keeps_up(struct standing *standing, const struct core *core, int peer)
{
    const struct log *log = &core->journal.log;
    uint64_t now_ms = core->alarm.now_ms;
    uint64_t match_index = consensus_match_index(core->consensus, peer);
    standing->lag = log->commit_index - MIN(match_index, log->commit_index);
    if (match_index >= standing->target_index) {
        standing->level_ms = standing->target_ms;
        standing->target_index = log->last.index;
        standing->target_ms = now_ms;
    }
    return standing->level_ms != 0 &&
           now_ms - standing->level_ms <= 2 * consensus_election_timeout_ms(core->consensus);
}

/* A moment's lag or a change of leader is no reason to move clients. */
static bool may_stay_front(const struct standings *standings, const struct core *core, int peer)
{
    uint64_t patience_ms = 2 * consensus_election_timeout_ms(core->consensus);
    return peer == SELF || (peer_set_has(core_linked_peers(core), peer) &&
                            core->alarm.now_ms - standings->of[peer].steady_ms <= patience_ms);
}

static void offer_front(peer_set *fronts, const struct core *core, int candidate)
{
    const char *zone = core_member(core, candidate)->zone;
    FOR_EACH_IN (*fronts, peer) {
        if (strcmp(core_member(core, peer)->zone, zone) == 0)
            return;
    }
    *fronts = peer_set_with(*fronts, candidate, zone[0] != '\0');
}

/* Every node has heard the last leader's choice, so it outlasts that leader. */
static void choose_fronts(struct standings *standings, const struct core *core)
{
    peer_set fronts = 0;
    FOR_EACH_IN (standings->fronts & core->identity.members, peer) {
        if (may_stay_front(standings, core, peer))
            offer_front(&fronts, core, peer);
    }
    FOR_EACH_IN (standings->keeping_up & core->identity.members, peer)
        offer_front(&fronts, core, peer);
    FOR_EACH_IN (core->identity.members, peer) { /* a new leader does not know yet who keeps up */
        if (may_stay_front(standings, core, peer))
            offer_front(&fronts, core, peer);
    }
    standings->fronts = fronts;
}

void standings_judge(struct standings *standings, const struct core *core)
{
    if (standings->term != core_term(core)) {
        for (size_t i = 0; i < COUNT_OF(standings->of); i++)
            standings->of[i] = (struct standing){.steady_ms = core->alarm.now_ms};
    }
    standings->term = core_term(core);
    standings->live = standings_heard(core);
    standings->keeping_up = peer_bit(SELF);
    FOR_EACH_IN (core->identity.members & ~peer_bit(SELF), peer) {
        if (keeps_up(&standings->of[peer], core, peer) && peer_set_has(standings->live, peer)) {
            standings->keeping_up |= peer_bit(peer);
            standings->of[peer].steady_ms = core->alarm.now_ms;
        } else {
            standings->of[peer].unsteady_ms = core->alarm.now_ms;
        }
    }
    choose_fronts(standings, core);
}

peer_set standings_steady(const struct standings *standings, const struct core *core,
                          uint64_t duration_ms)
{
    peer_set steady = 0;
    FOR_EACH_IN (standings->term == core_term(core) ? standings->keeping_up : 0, peer) {
        if (core->alarm.now_ms - standings->of[peer].unsteady_ms >= duration_ms)
            steady |= peer_bit(peer);
    }
    return steady;
}

void standings_tell(const struct standings *standings, const struct core *core, Wire__Pulse *pulse,
                    struct standings_message *room)
{
    pulse->standings = room->pointers;
    FOR_EACH_IN (core->identity.members, peer) {
        Wire__Standing *item = &room->items[pulse->n_standings];
        wire__standing__init(item);
        item->id = core_member(core, peer)->id;
        item->live = peer_set_has(standings->live, peer);
        item->fronts_zone = peer_set_has(standings->fronts, peer);
        item->lag = standings->of[peer].lag;
        room->pointers[pulse->n_standings++] = item;
    }
}

void standings_take(struct standings *standings, const struct core *core, const Wire__Pulse *pulse)
{
    for (size_t i = 0; i < pulse->n_standings; i++) {
        int peer = identity_find(&core->identity, pulse->standings[i]->id);
        if (peer == NO_PEER)
            continue;
        standings->live = peer_set_with(standings->live, peer, pulse->standings[i]->live);
        standings->fronts =
            peer_set_with(standings->fronts, peer, pulse->standings[i]->fronts_zone);
        standings->of[peer].lag = pulse->standings[i]->lag;
    }
}

void standings_publish(struct standings *standings, struct core *core)
{
    const struct membership *membership = &core->identity.committed;
    int leader = consensus_leader(core->consensus);
    if (leader == NO_PEER) /* and so it stays until the next one has spoken */
        standings->live = core_linked_peers(core) | peer_bit(SELF);
    peer_set live = standings->live | (leader != NO_PEER ? peer_bit(leader) : 0);
    struct buffer reports = {0};
    for (int i = 0; i < membership->count; i++) {
        int peer = identity_find(&core->identity, membership->members[i].id);
        struct member_report report;
        memset(&report, 0, sizeof report);
        memcpy(&report.member, &membership->members[i], sizeof report.member);
        report.live = peer != NO_PEER && peer_set_has(live, peer);
        report.fronts_zone = peer != NO_PEER && peer_set_has(standings->fronts, peer);
        report.lag = peer != NO_PEER ? standings->of[peer].lag : 0;
        buffer_append(&reports, &report, sizeof report);
    }
    if (!slice_equal(buffer_slice(&reports), buffer_slice(&standings->published)))
        buffer_append(&mail_post(&core->outbox, MAIL_MEMBERS)->bytes, reports.data, reports.size);
    buffer_release(&standings->published);
    standings->published = reports;
}

void standings_release(struct standings *standings)
{
    buffer_release(&standings->published);
}
