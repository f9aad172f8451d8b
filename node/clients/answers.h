/* The state machine's sink on this node. It answers the bursts whose fate is decided, straight into
 * their clients' output. Those of many clients go through the machine together, so that clients
 * which do not pipeline are prefetched for too. */
#pragma once

#include "node/clients/pipeline.h"

/* One free() releases it. */
struct answers *answers_create(struct instance *instance);

/* Lines up the pipeline's bursts, as far as they are decided. */
void answers_add(struct answers *answers, struct pipeline *pipeline);

/* For applying the proposal whose bursts have been lined up, in the order of its writes. */
struct sink *answers_sink(struct answers *answers);

/* Answers what is lined up, none of which is a write that runs. With `is_patient`, it leaves a
 * client off where that has too much unread, or the node has no room for its reply. */
void answers_run(struct answers *answers, bool is_patient);

/* For a local call with nothing ahead of it. */
void answer_at_once(struct call *call, struct connection *connection);

/* Counts a call in the figures and the slow log. */
void answer_note(const struct call *call, const struct connection *connection, uint64_t time_ns,
                 bool failed);

/* The error for a command that the cluster did not get done. */
const char *failure_text(const struct instance *instance, bool may_take_effect);
