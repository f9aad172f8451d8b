#include "replication/replica/membership/join.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/replica/membership/bootstrap.h"

enum {
    LISTEN_MS = 600, /* for a redial and a Hello over a long link */
    FIRST_REMINDER_MS = 5000,
    REMINDER_INTERVAL_MS = 60000,
};

struct admission {
    uint64_t cluster_id;
    uint64_t index;
    uint32_t version;
    struct membership membership;
};

void join_init(struct join *join, const struct core *core)
{
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    bool can_be_dialled = core_member(core, SELF)->address[0] != '\0';
    *join = (struct join){
        .bootstrap_ms = can_be_dialled ? now_ms + LISTEN_MS : 0,
        .remind_ms = now_ms + FIRST_REMINDER_MS,
        .give_up_ms = NEVER,
    };
}

void join_release(struct join *join)
{
    free(join->admission);
}

void join_take_hello(struct join *join, const struct core *core, const Wire__Hello *hello,
                     const struct handshake *handshake)
{
    if (handshake->outcome == HANDSHAKE_ADMITTED && join->admission == NULL) {
        join->admission = must_malloc(sizeof *join->admission);
        *join->admission = (struct admission){hello->cluster_id, hello->membership_index,
                                              cluster_version_or_oldest(hello->cluster_version),
                                              handshake->membership};
    }
    if (handshake->outcome == HANDSHAKE_ADMITTED || hello->membership_index < join->heard_index)
        return;
    join->heard_index = hello->membership_index;
    if (handshake->outcome == HANDSHAKE_UNLISTED) {
        join->give_up_ms = NEVER;
        return;
    }
    join->refusal = handshake->reason;
    join->give_up_ms = MIN(join->give_up_ms, core->host->monotonic_ms(core->host) + LISTEN_MS);
}

static void say_what_is_awaited(const struct join *join, const struct core *core)
{
    if (join->heard_index != 0) {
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

bool join_turn(struct join *join, struct core *core, struct error *error)
{
    const struct admission *admission = join->admission;
    if (admission != NULL)
        return bootstrap_enter(core, admission->cluster_id, &admission->membership,
                               admission->index, admission->version, error);
    if (join->give_up_ms != NEVER) {
        *error = join->refusal;
        return !alarm_due(&core->alarm, join->give_up_ms);
    }
    if (alarm_repeat(&core->alarm, &join->remind_ms, REMINDER_INTERVAL_MS))
        say_what_is_awaited(join, core);
    return !alarm_due(&core->alarm, join->bootstrap_ms) || bootstrap_form_if_possible(core, error);
}
