#include "replication/applier/reports.h"

#include <sys/param.h>

enum {
    DIGESTS_INTERVAL_MS = 100,

    /* A change in memory use is reported once it is this share of the limit. */
    MEMORY_STEP_DIVISOR = 256,
};

void reports_send_applied(struct reports *reports, struct mail_queue *outbox)
{
    if (reports->applied_weight < APPLY_QUEUE_BYTES / 4)
        return;
    mail_post(outbox, MAIL_CONSUMED)->number = reports->applied_weight;
    reports->applied_weight = 0;
}

void reports_add_digest(struct reports *reports, uint64_t digest)
{
    buffer_append(&reports->digests, &digest, sizeof digest);
}

void reports_send_digests(struct reports *reports, uint64_t applied_index, struct alarm *alarm,
                          struct mail_queue *outbox)
{
    size_t count = reports->digests.size / sizeof(uint64_t);
    if (count == 0 || !alarm_repeat(alarm, &reports->digests_ms, DIGESTS_INTERVAL_MS))
        return;
    struct mail *mail = mail_post(outbox, MAIL_DIGESTS);
    mail->number = applied_index + 1 - count;
    mail->bytes = reports->digests;
    reports->digests = (struct buffer){0};
}

static bool memory_has_moved(struct memory_use old, struct memory_use now, uint64_t limit_bytes)
{
    if (old.used_bytes == 0 || now.limit_bytes != old.limit_bytes)
        return true;
    uint64_t moved_bytes = MAX(now.used_bytes, old.used_bytes) -
                           MIN(now.used_bytes, old.used_bytes) +
                           (now.charged_bytes - old.charged_bytes);
    return limit_bytes != 0 && (moved_bytes > limit_bytes / MEMORY_STEP_DIVISOR ||
                                (now.used_bytes >= limit_bytes) != (old.used_bytes >= limit_bytes));
}

void reports_send_memory(struct reports *reports, struct memory_use use, uint64_t limit_bytes,
                         struct mail_queue *outbox)
{
    if (!memory_has_moved(reports->memory, use, limit_bytes))
        return;
    reports->memory = use;
    buffer_append(&mail_post(outbox, MAIL_MEMORY)->bytes, &use, sizeof use);
}
