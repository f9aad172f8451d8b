#include "cluster-tests/sim/workloads/ranking.h"

#include "cluster-tests/sim/workloads/workloads.h"

int ranking_set(struct ranking *ranking, unsigned member, int64_t score)
{
    bool is_new = !ranking->present[member];
    ranking->present[member] = true;
    ranking->scores[member] = score;
    return is_new;
}

int ranking_remove(struct ranking *ranking, unsigned member)
{
    bool was_present = ranking->present[member];
    ranking->present[member] = false;
    ranking->scores[member] = 0;
    return was_present;
}

unsigned ranking_sort(const struct ranking *ranking, unsigned order[RANKING_MEMBERS])
{
    unsigned count = 0;
    for (unsigned member = 0; member < RANKING_MEMBERS; member++) {
        if (!ranking->present[member])
            continue;
        unsigned place = count++;
        for (; place > 0 && ranking->scores[order[place - 1]] > ranking->scores[member]; place--)
            order[place] = order[place - 1];
        order[place] = member;
    }
    return count;
}

bool ranking_model_list(struct trial *trial)
{
    const struct ranking *ranking = trial->state;
    unsigned order[RANKING_MEMBERS];
    unsigned count = ranking_sort(ranking, order);
    REPLY(trial, "[");
    for (unsigned i = 0; i < count; i++)
        REPLY(trial, "%sm%u %" PRId64, i > 0 ? " " : "", order[i], ranking->scores[order[i]]);
    REPLY(trial, "]");
    return false;
}
