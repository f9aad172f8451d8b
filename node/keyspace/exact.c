/* A number in a tiebreak is a varint that sorts as its bytes do. The first byte is the number
 * itself if that is small. Its lowest and highest eight values say how many bytes follow, from the
 * top. */
#include "node/keyspace/exact.h"

#include <math.h>

enum {
    SMALL = 120,
    ZERO = 128,
};

static char *put_number(char *out, int64_t number)
{
    if (number >= -SMALL && number < SMALL) {
        *out = (char)(ZERO + number);
        return out + 1;
    }
    int size = 8 - __builtin_clzll((uint64_t)(number < 0 ? ~number : number)) / 8;
    *out++ = (char)(number < 0 ? ZERO - SMALL - size : ZERO + SMALL - 1 + size);
    while (size-- > 0)
        *out++ = (char)((uint64_t)number >> 8 * size);
    return out;
}

/* Takes no more than there is. */
static int64_t take_number(const char **at, const char *end)
{
    int first = *at < end ? (uint8_t)(*(*at)++) - ZERO : 0;
    if (first >= -SMALL && first < SMALL)
        return first;
    uint64_t number = first < 0 ? UINT64_MAX : 0;
    for (int size = first < 0 ? -SMALL - first : first - SMALL + 1; size > 0 && *at < end; size--)
        number = number << 8 | (uint8_t)(*(*at)++);
    return (int64_t)number;
}

static bool may_be_rounded(double first)
{
    return fabs(first) >= 0x1p53;
}

/* Modulo 2^64, since the nearest double may be 2^63. */
static uint64_t whole(double first)
{
    return fabs(first) < 0x1p63 ? (uint64_t)(int64_t)first : UINT64_C(1) << 63;
}

/* It is its own inverse. */
static int64_t directed(const struct board_extras *extras, int64_t field, int64_t value)
{
    return ((extras->ascending_fields >> field ^ extras->ascending_fields) & 1) != 0 ? ~value
                                                                                     : value;
}

struct zset_entry exact_encode(const struct board_extras *extras, const struct exact_score *score,
                               char room[ZSET_MAX_TIEBREAK])
{
    double first = (double)score->fields[0];
    char *end = room;
    if (may_be_rounded(first))
        end = put_number(end, (int64_t)((uint64_t)score->fields[0] - whole(first)));
    for (int64_t i = 1; i < extras->field_count; i++)
        end = put_number(end, directed(extras, i, score->fields[i]));
    return (struct zset_entry){end, 0, (uint32_t)(end - room), first};
}

static struct exact_score decode(const struct board_extras *extras, double first, struct slice text)
{
    const char *at = text.data, *end = at + text.size;
    int64_t lost = may_be_rounded(first) ? take_number(&at, end) : 0;
    struct exact_score score = {{(int64_t)(whole(first) + (uint64_t)lost)}};
    for (int64_t i = 1; i < extras->field_count; i++)
        score.fields[i] = directed(extras, i, take_number(&at, end));
    return score;
}

struct exact_score exact_decode(const struct board_extras *extras, const struct zset_entry *entry)
{
    return decode(extras, entry->score, (struct slice){zset_tiebreak(entry), entry->tiebreak_size});
}

bool exact_split(const struct board_extras *extras, struct zset_entry *entry)
{
    if (entry->member == NULL)
        return false;
    char room[ZSET_MAX_TIEBREAK];
    struct exact_score score = decode(extras, entry->score, entry_text(entry));
    struct zset_entry again = exact_encode(extras, &score, room);
    if (again.score != entry->score || again.tiebreak_size > entry->size ||
        memcmp(room, entry->member, again.tiebreak_size) != 0)
        return false;
    entry->tiebreak_size = again.tiebreak_size;
    entry->member += again.tiebreak_size;
    entry->size -= again.tiebreak_size;
    return true;
}
