#include "cluster-tests/sim/resp_text.h"

#include <assert.h>

#include "proto/resp/writer.h"

/* Takes the text up to the next separator, or all of it. */
static struct slice take_until(struct slice *text, char separator)
{
    const char *end = memchr(text->data, separator, text->size);
    struct slice piece = {text->data, end != NULL ? (size_t)(end - text->data) : text->size};
    size_t taken = piece.size + (end != NULL);
    *text = (struct slice){text->data + taken, text->size - taken};
    return piece;
}

size_t resp_text_encode(struct slice request, struct buffer *out)
{
    size_t command_count = 0;
    for (; request.size > 0; command_count++) {
        struct slice command = take_until(&request, ';');
        take_until(&request, ' ');
        size_t word_count = 0;
        for (struct slice rest = command; rest.size > 0; word_count++)
            take_until(&rest, ' ');
        resp_write_array(out, word_count);
        while (command.size > 0)
            resp_write_bulk(out, take_until(&command, ' '));
    }
    return command_count;
}

static bool decode_array(struct slice *in, int64_t count, struct buffer *text)
{
    buffer_append(text, "[", 1);
    for (int64_t i = 0; i < count; i++) {
        buffer_append(text, " ", i > 0);
        if (!resp_text_decode(in, text))
            return false;
    }
    buffer_append(text, "]", 1);
    return true;
}

bool resp_text_decode(struct slice *in, struct buffer *text)
{
    if (in->size == 0 || memchr(in->data, '\n', in->size) == NULL)
        return false;
    struct slice line = take_until(in, '\n');
    assert(line.size >= 2 && line.data[line.size - 1] == '\r');
    char type = line.data[0];
    struct slice body = {line.data + 1, line.size - 2};
    if (type == '+' || type == ':' || type == '-') {
        buffer_append(text, "-", type == '-');
        buffer_append(text, body.data, body.size);
        return true;
    }

    int64_t count = 0;
    bool has_count = resp_parse_integer(body, &count);
    assert(has_count && (type == '$' || type == '*'));
    if (count < 0) {
        buffer_append(text, "nil", 3);
        return true;
    }
    if (type == '*')
        return decode_array(in, count, text);
    size_t size = (size_t)count;
    if (in->size < size + 2)
        return false;
    buffer_append(text, in->data, size);
    *in = (struct slice){in->data + size + 2, in->size - size - 2};
    return true;
}
