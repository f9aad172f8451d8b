#include "cluster-tests/checker/shape.h"

static const char *pattern_after(const char *pattern)
{
    if (*pattern == '?' || *pattern == '*')
        return pattern_after(pattern + 1);
    if (*pattern++ != '[')
        return pattern;
    while (*pattern != ']')
        pattern = pattern_after(pattern);
    return pattern + 1;
}

static bool matches_in_turn(const char *pattern, const struct edn *vector,
                            const struct edn *invoked)
{
    size_t i = 0;
    for (; i < vector->count && *pattern != ']'; i++, pattern = pattern_after(pattern)) {
        bool echoes = *pattern == '=' && invoked != NULL;
        if (!shape_matches(pattern, vector->items[i], echoes ? invoked->items[i] : NULL))
            return false;
    }
    return i == vector->count && *pattern == ']';
}

/* Tests the last item of every `stride`. */
static bool all_match(const char *pattern, const struct edn *collection, size_t stride)
{
    for (size_t i = stride - 1; i < collection->count; i += stride) {
        if (!shape_matches(pattern, collection->items[i], NULL))
            return false;
    }
    return true;
}

static bool is_transfer(const struct edn *map)
{
    const struct edn *amount = edn_get(map, ":amount");
    return edn_get(map, ":from") && edn_get(map, ":to") && amount && edn_is_whole(amount);
}

bool shape_matches(const char *pattern, const struct edn *value, const struct edn *invoked)
{
    switch (*pattern) {
    case '0':
        return value->kind == EDN_NIL;
    case 'n':
        return edn_is_number(value);
    case 'i':
        return edn_is_whole(value);
    case 's':
        return value->kind == EDN_STRING;
    case 'b':
        return value->kind == EDN_BOOLEAN;
    case 'm':
        return value->kind == EDN_MAP && all_match("i", value, 2);
    case 't':
        return value->kind == EDN_MAP && is_transfer(value);
    case '=':
        return value == invoked;
    case '?':
        return value->kind == EDN_NIL || shape_matches(pattern + 1, value, invoked);
    case 'a':
        return value->kind < EDN_VECTOR;
    case 'c':
        return value->kind == EDN_VECTOR || value->kind == EDN_SET;
    case '*':
        return value->kind == EDN_VECTOR && all_match(pattern + 1, value, 1);
    case '[':
        return value->kind == EDN_VECTOR && matches_in_turn(pattern + 1, value, invoked);
    default:
        return *pattern == '_';
    }
}
