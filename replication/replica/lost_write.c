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

static bool all_have_reported(const struct lost_write *lost_write, const struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        if (core_member(core, peer)->voter && !lost_write->has_reported[peer])
            return false;
    }
    return true;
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
    if (all_have_reported(lost_write, core))
        end_round(lost_write, core);

    Wire__LogQuery query = WIRE__LOG_QUERY__INIT;
    query.round = lost_write->round;
    FOR_EACH_PEER (core, peer) {
        if (core_member(core, peer)->voter && !lost_write->has_reported[peer])
            core_send(core, peer, &query.base);
    }
}

void lost_write_answer_query(struct core *core, int peer, const Wire__LogQuery *query)
{
    Wire__LogReport report = WIRE__LOG_REPORT__INIT;
    report.round = query->round;
    report.last_index = core->journal.log.last.index;
    report.last_term = core->journal.log.last.term;
    core_send(core, peer, &report.base);
}

void lost_write_take_report(struct lost_write *lost_write, int peer, const Wire__LogReport *report)
{
    if (report->round != lost_write->round)
        return;
    lost_write->has_reported[peer] = true;
    lost_write->furthest = further_of(lost_write->furthest,
                                      (struct log_position){report->last_index, report->last_term});
}
