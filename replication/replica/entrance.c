#include "replication/replica/entrance.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/replica/founding.h"

enum {
    LISTEN_MS = 600, /* for a redial and a Hello over a long link */
    FIRST_REMINDER_MS = 5000,
    REMINDER_INTERVAL_MS = 60000,
};

struct admission {
    uint64_t cluster_id;
    uint64_t index;
    struct membership membership;
};

void entrance_init(struct entrance *entrance, const struct core *core)
{
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    bool can_be_dialled = core_member(core, SELF)->address[0] != '\0';
    *entrance = (struct entrance){
        .found_ms = can_be_dialled ? now_ms + LISTEN_MS : 0,
        .remind_ms = now_ms + FIRST_REMINDER_MS,
        .give_up_ms = NEVER,
    };
}

void entrance_release(struct entrance *entrance)
{
    free(entrance->admission);
}

void entrance_hear(struct entrance *entrance, const struct core *core, const Wire__Hello *hello,
                   const struct judgement *judgement)
{
    if (judgement->verdict == VERDICT_ADMITTED && entrance->admission == NULL) {
        entrance->admission = must_malloc(sizeof *entrance->admission);
        *entrance->admission =
            (struct admission){hello->cluster_id, hello->membership_index, judgement->membership};
    }
    if (judgement->verdict == VERDICT_ADMITTED || hello->membership_index < entrance->heard_index)
        return;
    entrance->heard_index = hello->membership_index;
    if (judgement->verdict == VERDICT_UNLISTED) {
        entrance->give_up_ms = NEVER;
        return;
    }
    entrance->refusal = judgement->reason;
    entrance->give_up_ms =
        MIN(entrance->give_up_ms, core->host->monotonic_ms(core->host) + LISTEN_MS);
}

static void say_what_is_awaited(const struct entrance *entrance, const struct core *core)
{
    if (entrance->heard_index != 0) {
        host_log(core->host, LOG_WARNING,
                 "still waiting to be added to the cluster, which takes a majority of its voters");
        return;
    }
    FOR_EACH_IN (core->identity.contacts, peer) {
        if (core_member(core, peer)->id == 0)
            host_log(core->host, LOG_WARNING, "in no cluster yet: still waiting for the node at %s",
                     core_member(core, peer)->address);
    }
}

bool entrance_turn(struct entrance *entrance, struct core *core, struct error *error)
{
    const struct admission *admission = entrance->admission;
    if (admission != NULL)
        return founding_enter(core, admission->cluster_id, &admission->membership, admission->index,
                              error);
    if (entrance->give_up_ms != NEVER) {
        *error = entrance->refusal;
        return !alarm_due(&core->alarm, entrance->give_up_ms);
    }
    if (alarm_repeat(&core->alarm, &entrance->remind_ms, REMINDER_INTERVAL_MS))
        say_what_is_awaited(entrance, core);
    return !alarm_due(&core->alarm, entrance->found_ms) || founding_form_if_possible(core, error);
}
