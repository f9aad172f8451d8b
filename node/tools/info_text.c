#include "node/tools/info_text.h"

#include "proto/resp/number.h"

struct slice info_cut(struct slice *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->size);
    struct slice piece = {rest->data, end != NULL ? (size_t)(end - rest->data) : rest->size};
    size_t taken = piece.size + (end != NULL);
    *rest = (struct slice){rest->data + taken, rest->size - taken};
    if (piece.size > 0 && piece.data[piece.size - 1] == '\r')
        piece.size--;
    return piece;
}

static struct slice find(struct slice text, char between_pairs, char within_pair, const char *name)
{
    while (text.size > 0) {
        struct slice pair = info_cut(&text, between_pairs);
        if (slice_equal(info_cut(&pair, within_pair), slice_of(name)))
            return pair;
    }
    return slice_of("");
}

struct slice info_field(struct slice info, const char *name)
{
    return find(info, '\n', ':', name);
}

struct slice info_item(struct slice list, const char *name)
{
    return find(list, ',', '=', name);
}

uint64_t info_number(struct slice text)
{
    int64_t number;
    return resp_parse_integer(text, &number) && number > 0 ? (uint64_t)number : 0;
}
