#include "node/commands/reply_reader.h"

#include <assert.h>

enum {
    LINE_END_SIZE = 2,
    VERBATIM_PREFIX_SIZE = sizeof "txt:" - 1,
};

static struct slice take_line(struct slice *replies, size_t size)
{
    assert(size + LINE_END_SIZE <= replies->size);
    struct slice line = {replies->data, size};
    replies->data += size + LINE_END_SIZE;
    replies->size -= size + LINE_END_SIZE;
    return line;
}

struct reply_item reply_read(struct slice *replies)
{
    const char *end = memchr(replies->data, '\r', replies->size);
    assert(end != NULL);
    struct slice line = take_line(replies, (size_t)(end - replies->data));
    struct reply_item item = {line.data[0], 0, {line.data + 1, line.size - 1}};
    resp_parse_integer(item.text, &item.number);
    if ((item.type == '$' || item.type == '=') && item.number >= 0)
        item.text = take_line(replies, (size_t)item.number);
    return item;
}

/* Each of these returns false for an item that needs no change. */
static bool render_in_resp3(struct reply *reply, struct reply_item item)
{
    if (item.type == PORTABLE_PAIR_ARRAY)
        reply_pair_array(reply, (size_t)item.number);
    else if (item.type == '*' && item.number < 0)
        reply_null_array(reply);
    else
        return false;
    return true;
}

static bool render_in_resp2(struct reply *reply, struct reply_item item, int64_t *pairs_left)
{
    switch (item.type) {
    case PORTABLE_PAIR_ARRAY:
        *pairs_left = item.number;
        reply_array(reply, 2 * (size_t)item.number);
        return true;
    case '*':
        if (*pairs_left == 0)
            return false;
        --*pairs_left;
        return true;
    case '%':
        reply_map(reply, (size_t)item.number);
        return true;
    case '~':
        reply_array(reply, (size_t)item.number);
        return true;
    case '_':
        reply_null(reply);
        return true;
    case '#':
        reply_integer(reply, item.text.data[0] == 't');
        return true;
    case ',':
    case '(':
        reply_bulk(reply, item.text);
        return true;
    case '=':
        reply_bulk(reply, (struct slice){item.text.data + VERBATIM_PREFIX_SIZE,
                                         item.text.size - VERBATIM_PREFIX_SIZE});
        return true;
    default:
        return false;
    }
}

void reply_render(struct reply *reply, struct slice portable)
{
    int64_t pairs_left = 0;
    while (portable.size > 0 && reply_is_wanted(reply)) {
        const char *start = portable.data;
        struct reply_item item = reply_read(&portable);
        if (!(reply->version == RESP3 ? render_in_resp3(reply, item)
                                      : render_in_resp2(reply, item, &pairs_left)))
            buffer_append(reply->out, start, (size_t)(portable.data - start));
    }
}
