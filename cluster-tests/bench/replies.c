#include "cluster-tests/bench/replies.h"

#include <err.h>

/* Any negative length means nil. */
static int64_t length_at(const char *digits)
{
    if (*digits == '-')
        return -1;
    int64_t length = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        length = length * 10 + (*digits - '0');
    return length;
}

/* Returns the size of the scalar or array header at `at`, or 0 if some of it is still to come. */
static size_t scan_item(struct reply_position *position, const char *at, size_t available,
                        struct reply_counts *counts)
{
    size_t size = 1;
    while (size < available && at[size] != '\n')
        size++;
    if (++size > available)
        return 0;

    int64_t length = *at == '$' || *at == '*' ? length_at(at + 1) : 0;
    if (*at == '$' && length >= 0)
        size += (size_t)length + 2;
    if (size > available)
        return 0;

    if (*at == '-' && counts->errors++ == 0)
        warnx("error reply: %.*s", (int)size - 3, at + 1);
    if (position->items_left > 0)
        position->items_left--;
    else
        counts->blanks += length < 0 || ((*at == '*' || *at == ':') && at[1] == '0');
    if (*at == '*' && length > 0)
        position->items_left += length;
    counts->replies += position->items_left == 0;
    return size;
}

void replies_scan(struct reply_position *position, struct buffer *input,
                  struct reply_counts *counts)
{
    size_t done = 0;
    for (size_t size; (size = scan_item(position, input->data + done, input->size - done, counts));)
        done += size;
    buffer_consume(input, done);
}
