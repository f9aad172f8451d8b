/* Takes commands from clients' input, as far as the limits and replication's room allow. A client
 * with too much unanswered or unread is not taken from, and soon not read from. */
#pragma once

#include "node/clients/dispatch.h"
#include "proto/resp/parser.h"

/* One client's. */
struct intake {
    struct admission *admission;
    struct pipeline *pipeline;
    enum hold hold;

    /* Private. */
    struct resp_parser parser;
    bool has_checked_version; /* for the command that is next */
    int64_t horizon_ms;       /* likewise */
    TAILQ_ENTRY(intake) in_crowded;
    uint64_t taken_in_turn;    /* the last in which it left the `crowded` queue */
    uint64_t waiting_since_ms; /* for room or for the version, by applier_waiting_clock_ms() */
    uint64_t overdue_until_ms; /* until then, the input has waited too long and gets TRYAGAIN */
};

/* What the intakes of a node share. The members are private. */
struct admission {
    struct instance *instance;
    struct batches *batches;
    uint64_t turn;
    TAILQ_HEAD(, intake) crowded; /* longest first */
    struct resp_command parsed;
    struct buffer translation; /* scratch for the call that is being taken */
};

void admission_init(struct admission *admission, struct instance *instance,
                    struct batches *batches);
void admission_release(struct admission *admission);

/* Call it before a turn's intakes run. Those that have waited for room go first, or give up. */
void admission_begin_turn(struct admission *admission);

/* When the next of them would give up, or NEVER. */
uint64_t admission_next_ms(const struct admission *admission);

/* Takes as many commands from the input as the limits allow, and sets the hold. */
void intake_run(struct intake *intake);

/* The same, unless it waits for room or has had its share of this turn. */
void intake_turn(struct intake *intake);

/* Answers all the input that has not been taken with one error, and ends the connection. */
void intake_refuse_rest(struct intake *intake, const char *text);

/* Forgets that input. */
void intake_drop_input(struct intake *intake);
