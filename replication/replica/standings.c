#include "replication/replica/standings.h"

#include <sys/param.h>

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

void standings_judge(struct standings *standings, const struct core *core)
{
    if (standings->term != core_term(core))
        memset(standings->of, 0, sizeof standings->of);
    standings->term = core_term(core);
    standings->live = standings_heard(core);
    standings->keeping_up = peer_bit(SELF);
    FOR_EACH_IN (core->identity.members & ~peer_bit(SELF), peer) {
        if (keeps_up(&standings->of[peer], core, peer) && peer_set_has(standings->live, peer))
            standings->keeping_up |= peer_bit(peer);
        else
            standings->of[peer].unsteady_ms = core->alarm.now_ms;
    }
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
        standings->of[peer].lag = pulse->standings[i]->lag;
    }
}

void standings_publish(struct standings *standings, struct core *core)
{
    const struct membership *membership = &core->identity.committed;
    int leader = consensus_leader(core->consensus);
    peer_set live = leader != NO_PEER ? standings->live | peer_bit(leader)
                                      : core_linked_peers(core) | peer_bit(SELF);
    struct buffer reports = {0};
    for (int i = 0; i < membership->count; i++) {
        int peer = identity_find(&core->identity, membership->members[i].id);
        struct member_report report;
        memset(&report, 0, sizeof report);
        memcpy(&report.member, &membership->members[i], sizeof report.member);
        report.live = peer != NO_PEER && peer_set_has(live, peer);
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
