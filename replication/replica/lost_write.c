#include "replication/replica/lost_write.h"

static struct log_position further_of(struct log_position a, struct log_position b)
{
    return log_position_before(a, b) ? b : a;
}

static void lower_to(struct core *core, struct log_position position)
{
    if (log_position_before(position, core->journal.state.lost)) {
        core->journal.state.lost = position;
        journal_state_changed(&core->journal);
    }
}

static peer_set yet_to_report(const struct lost_write *lost_write, const struct core *core)
{
    return core_voters(core) & ~lost_write->reported & ~peer_bit(SELF);
}

static void end_round(struct lost_write *lost_write, struct core *core)
{
    struct log_position furthest = further_of(lost_write->furthest, core->journal.log.last);
    if (lost_write->round > 0)
        lower_to(core, further_of(furthest, lost_write->previous_furthest));
    *lost_write = (struct lost_write){
        .round = lost_write->round + 1,
        .ask_ms = lost_write->ask_ms,
        .previous_furthest = furthest,
    };
}

void lost_write_turn(struct lost_write *lost_write, struct core *core)
{
    const struct log *log = &core->journal.log;
    if (core->journal.state.lost.index == 0)
        return;
    if (!log_position_before(log_position_at(log, log->durable_index), core->journal.state.lost)) {
        lower_to(core, (struct log_position){0});
        return;
    }
    if (!alarm_repeat(&core->alarm, &lost_write->ask_ms, HEARTBEAT_MS))
        return;
    if (yet_to_report(lost_write, core) == 0 && core_voters(core) != 0)
        end_round(lost_write, core);

    Wire__LogQuery query = WIRE__LOG_QUERY__INIT;
    query.round = lost_write->round;
    FOR_EACH_IN (yet_to_report(lost_write, core), peer)
        core_send(core, peer, &query.base);
}

void lost_write_answer_query(struct core *core, int peer, const Wire__LogQuery *query)
{
    Wire__LogReport report = WIRE__LOG_REPORT__INIT;
    report.round = query->round;
    report.last_index = core->journal.log.last.index;
    report.last_term = core->journal.log.last.term;
    report.membership_index = core->identity.committed_index;
    core_send(core, peer, &report.base);
}

/* If the membership has moved on, the write may be with voters that this node has never heard of.
 */
void lost_write_take_report(struct lost_write *lost_write, const struct core *core, int peer,
                            const Wire__LogReport *report)
{
    if (report->round != lost_write->round ||
        report->membership_index > core->identity.latest_at.index)
        return;
    lost_write->reported |= peer_bit(peer);
    lost_write->furthest = further_of(lost_write->furthest,
                                      (struct log_position){report->last_index, report->last_term});
}
