/* The side of a node that faces its clients, and the turn that drives it.
 *
 * A command passes through client.c (bytes), intake.c (limits), dispatch.c (what it waits for),
 * batch.c (replication) and answers.c (its reply). pipeline.h says what keeps them in order,
 * budget.h what bounds their memory, and resends.h when an error may say TRYAGAIN. */
#pragma once

#include "node/clients/client.h"

/* The instance must have its host, applier and machine. */
struct frontend *frontend_create(struct instance *instance);

/* Also frees the clients and batches that are left, as after a simulated crash. */
void frontend_destroy(struct frontend *frontend);

struct clients *frontend_clients(struct frontend *frontend);

/* Answers what can be answered, takes in new commands, and sends replies. It looks only at the
 * clients to which something has happened. */
void frontend_turn(struct frontend *frontend);

/* Answers the reads that must not see the state that is about to replace this one. */
void frontend_prepare_for_load(struct frontend *frontend);

/* From now on, a command that needs the cluster gets TRYAGAIN. */
void frontend_refuse_new_work(struct frontend *frontend);

/* No batch is open and no turn will follow: closes each client once it has been sent its replies.
 */
void frontend_finish(struct frontend *frontend);
