#include "replication/replica/health/leader_transfer.h"

#include "replication/replica/health/member_health.h"

enum {
    TRANSFER_TIMEOUTS = 3, /* election timeouts */
    RETRY_MS = 5000,
};

static peer_set reachable_voters(const struct core *core, peer_set transferees)
{
    return transferees & core_voters(core) & core_linked_peers(core);
}

void leader_transfer_begin(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees)
{
    if (!core_is_leader(core))
        return;
    transfer->transferees = reachable_voters(core, transferees);
    transfer->deadline_ms = core->host->monotonic_ms(core->host) +
                            TRANSFER_TIMEOUTS * consensus_election_timeout_ms(core->consensus);
}

void leader_transfer_offer(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees)
{
    if (!leader_transfer_is_under_way(transfer) && alarm_due(&core->alarm, transfer->retry_ms))
        leader_transfer_begin(transfer, core, transferees);
}

/* One election timeout is enough for a transferee that is well, and leaves time for an election. */
bool leader_transfer_insist(struct leader_transfer *transfer, struct core *core,
                            peer_set transferees)
{
    if (core_has_resigned(core))
        return false;
    uint64_t deadline_ms = core->alarm.now_ms + consensus_election_timeout_ms(core->consensus);
    bool begins = !leader_transfer_is_under_way(transfer);
    if (begins || deadline_ms < transfer->deadline_ms)
        transfer->deadline_ms = deadline_ms;
    transfer->transferees = reachable_voters(core, transferees);
    if (alarm_due(&core->alarm, transfer->deadline_ms))
        core->resigned_term = core_term(core);
    return begins;
}

void leader_transfer_leave(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees)
{
    transfer->leaving = true;
    consensus_never_campaign(core->consensus);
    leader_transfer_begin(transfer, core, transferees);
}

static void transfer_if_caught_up(const struct leader_transfer *transfer, struct core *core)
{
    FOR_EACH_IN (transfer->transferees, peer) {
        if (consensus_can_submit(core->consensus) &&
            consensus_match_index(core->consensus, peer) == core->journal.log.last.index)
            consensus_transfer(core->consensus, peer);
    }
}

static void advance(struct leader_transfer *transfer, struct core *core)
{
    int leader = consensus_leader(core->consensus);
    transfer->transferees = reachable_voters(core, transfer->transferees);
    if (leader != NO_PEER && leader != SELF) {
        transfer->transferees = 0;
    } else if (alarm_due(&core->alarm, transfer->deadline_ms)) {
        transfer->transferees = 0;
        transfer->retry_ms = core->alarm.now_ms + RETRY_MS;
    }
    transfer_if_caught_up(transfer, core);
}

void leader_transfer_turn(struct leader_transfer *transfer, struct core *core)
{
    if (transfer->transferees != 0)
        advance(transfer, core);
    if (transfer->leaving && transfer->transferees == 0 && !transfer->has_left) {
        transfer->has_left = true;
        mail_post(&core->outbox, MAIL_STEPPED_DOWN);
    }
    /* It takes no writes, and if its state machine is stuck it never stops either. */
    if (transfer->has_left && core_is_leader(core) &&
        core_has_majority(core, member_health_heard(core) & ~peer_bit(SELF)))
        core->resigned_term = core_term(core);
}
