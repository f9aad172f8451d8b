/* Records of a snapshot, on their way from the state machine to the file. */
#pragma once

#include "proto/base/buffer.h"

/* All zeros is empty. Bytes that follow the last end are the open record, which may grow. */
struct record_list {
    struct buffer bytes;
    struct buffer ends; /* of size_t */
};

/* Of a step that adds some. */
enum save_result {
    SAVE_GOES_ON,
    SAVE_DONE,
    SAVE_OVERFLOWED, /* some changes did not fit, so the records are of no use */
    SAVE_FAILED,     /* the state is damaged */
};

typedef void record_consumer(void *argument, struct slice record);

static inline size_t record_list_open_size(const struct record_list *list)
{
    size_t count = list->ends.size / sizeof(size_t);
    return list->bytes.size - (count > 0 ? ((const size_t *)list->ends.data)[count - 1] : 0);
}

static inline void record_list_end_record(struct record_list *list)
{
    if (record_list_open_size(list) > 0)
        buffer_append(&list->ends, &list->bytes.size, sizeof(size_t));
}

/* Hands out every record, the open one too, and leaves the list empty. */
static inline void record_list_drain(struct record_list *list, record_consumer *consume,
                                     void *argument)
{
    record_list_end_record(list);
    const size_t *ends = (const size_t *)list->ends.data;
    for (size_t i = 0, start = 0; i < list->ends.size / sizeof *ends; start = ends[i++])
        consume(argument, (struct slice){list->bytes.data + start, ends[i] - start});
    list->bytes.size = list->ends.size = 0;
}

static inline void record_list_release(struct record_list *list)
{
    buffer_release(&list->bytes);
    buffer_release(&list->ends);
}
