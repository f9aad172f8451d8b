/* The functions that match return where the rest of the pattern ended in the subject, or NULL. */
#include "node/scripting/lua/pattern.h"

#include <lua5.1/lauxlib.h>

#include "node/scripting/lua/meter.h"

enum {
    MAX_DEPTH = 200,
    ESCAPE = '%',
};

static const char *match_rest(struct match *match, const char *at, const char *pattern);

static const char *subject_end(const struct match *match)
{
    return match->subject.data + match->subject.size;
}

static bool is_within(int byte, int low, int high)
{
    return byte >= low && byte <= high;
}

/* What follows a '%': a class in ASCII, its complement in upper case, or else a plain byte. */
static bool escape_holds(uint8_t name, uint8_t byte)
{
    bool is_letter = is_within(byte | 0x20, 'a', 'z');
    bool is_digit = is_within(byte, '0', '9');
    bool wanted = !is_within(name, 'A', 'Z');
    switch (wanted ? name : name | 0x20) {
    case 'a':
        return is_letter == wanted;
    case 'c':
        return (byte < ' ' || byte == 0x7f) == wanted;
    case 'd':
        return is_digit == wanted;
    case 'l':
        return is_within(byte, 'a', 'z') == wanted;
    case 'p':
        return (is_within(byte, '!', '~') && !is_letter && !is_digit) == wanted;
    case 's':
        return (byte == ' ' || is_within(byte, '\t', '\r')) == wanted;
    case 'u':
        return is_within(byte, 'A', 'Z') == wanted;
    case 'w':
        return (is_letter || is_digit) == wanted;
    case 'x':
        return (is_digit || is_within(byte | 0x20, 'a', 'f')) == wanted;
    case 'z':
        return (byte == 0) == wanted;
    default:
        return byte == name;
    }
}

static bool set_holds(struct slice set, uint8_t byte)
{
    const uint8_t *at = (const uint8_t *)set.data + 1;
    const uint8_t *closer = (const uint8_t *)set.data + set.size - 1;
    bool negated = *at == '^';
    bool found = false;
    for (at += negated; at < closer && !found;) {
        if (*at == ESCAPE) {
            found = escape_holds(at[1], byte);
            at += 2;
        } else if (at[1] == '-' && at + 2 < closer) {
            found = is_within(byte, at[0], at[2]);
            at += 3;
        } else {
            found = *at++ == byte;
        }
    }
    return found != negated;
}

/* The front of the pattern that stands for one byte. */
static struct slice first_item(const struct match *match, const char *pattern)
{
    if (*pattern == ESCAPE && pattern[1] == '\0')
        luaL_error(match->lua, "malformed pattern (ends with '%%')");
    if (*pattern != '[')
        return (struct slice){pattern, *pattern == ESCAPE ? 2 : 1};

    size_t size = pattern[1] == '^' ? 2 : 1;
    do { /* even a ']' is a member, if it is the first */
        meter_charge(1);
        if (pattern[size] == '\0')
            luaL_error(match->lua, "malformed pattern (missing ']')");
        size += pattern[size] == ESCAPE && pattern[size + 1] != '\0' ? 2 : 1;
    } while (pattern[size] != ']');
    return (struct slice){pattern, size + 1};
}

static bool item_fits(const struct match *match, struct slice item, const char *at)
{
    meter_charge(1 + item.size / 2);
    if (at == subject_end(match))
        return false;
    if (*item.data == '[')
        return set_holds(item, (uint8_t)*at);
    if (*item.data == ESCAPE)
        return escape_holds((uint8_t)item.data[1], (uint8_t)*at);
    return *item.data == '.' || *item.data == *at;
}

static const char *match_repeats(struct match *match, const char *at, struct slice item)
{
    char kind = item.data[item.size];
    const char *rest = item.data + item.size + 1;
    const char *end = NULL;
    if (kind == '-') {
        while ((end = match_rest(match, at, rest)) == NULL && item_fits(match, item, at))
            at++;
        return end;
    }
    ptrdiff_t count = 0;
    while ((kind != '?' || count == 0) && item_fits(match, item, at + count))
        count++;
    for (; end == NULL && count >= (kind == '+'); count--)
        end = match_rest(match, at + count, rest);
    return end;
}

static const char *open_capture(struct match *match, const char *at, const char *rest)
{
    if (match->capture_count == LUA_MAXCAPTURES)
        luaL_error(match->lua, "too many captures");
    bool is_position = *rest == ')';
    match->captures[match->capture_count++] =
        (struct capture){at, is_position ? at : NULL, is_position};
    const char *end = match_rest(match, at, rest + is_position);
    match->capture_count -= end == NULL;
    return end;
}

static const char *close_capture(struct match *match, const char *at, const char *rest)
{
    for (int i = match->capture_count - 1; i >= 0; i--) {
        if (match->captures[i].end != NULL)
            continue;
        match->captures[i].end = at;
        const char *end = match_rest(match, at, rest);
        if (end == NULL)
            match->captures[i].end = NULL;
        return end;
    }
    luaL_error(match->lua, "invalid pattern capture");
    return NULL;
}

/* The next three take one item off the pattern, and return where that ends in the subject. */

static const char *take_balanced(const struct match *match, const char *at, const char **pattern)
{
    const char *pair = *pattern + 2;
    if (pair[0] == '\0' || pair[1] == '\0')
        luaL_error(match->lua, "unbalanced pattern");
    *pattern = pair + 2;
    if (at == subject_end(match) || *at != pair[0])
        return NULL;
    for (size_t open = 1; ++at < subject_end(match);) {
        meter_charge(1);
        if (*at != pair[1])
            open += *at == pair[0];
        else if (--open == 0)
            return at + 1;
    }
    return NULL;
}

static const char *take_frontier(const struct match *match, const char *at, const char **pattern)
{
    if ((*pattern)[2] != '[')
        luaL_error(match->lua, "missing '[' after '%%f' in pattern");
    struct slice set = first_item(match, *pattern + 2);
    *pattern = set.data + set.size;
    uint8_t before = at == match->subject.data ? 0 : (uint8_t)at[-1];
    uint8_t after = at == subject_end(match) ? 0 : (uint8_t)*at;
    return !set_holds(set, before) && set_holds(set, after) ? at : NULL;
}

static const char *take_reference(const struct match *match, const char *at, const char **pattern)
{
    int number = (*pattern)[1] - '1';
    *pattern += 2;
    if (number < 0 || number >= match->capture_count || match->captures[number].end == NULL) {
        luaL_error(match->lua, "invalid capture index");
        return NULL;
    }
    const struct capture *capture = &match->captures[number];
    size_t size = (size_t)(capture->end - capture->start);
    if (capture->is_position || size > (size_t)(subject_end(match) - at))
        return NULL;
    meter_charge(size / BYTES_COPIED);
    return memcmp(at, capture->start, size) == 0 ? at + size : NULL;
}

/* Loops over what can match in only one way, and recurses for the rest. */
static const char *match_items(struct match *match, const char *at, const char *pattern)
{
    while (at != NULL) {
        meter_charge(2);
        if (*pattern == '\0')
            break;
        if (*pattern == '(')
            return open_capture(match, at, pattern + 1);
        if (*pattern == ')')
            return close_capture(match, at, pattern + 1);
        if (*pattern == '$' && pattern[1] == '\0')
            return at == subject_end(match) ? at : NULL;

        int escaped = *pattern == ESCAPE ? pattern[1] : '\0';
        if (escaped == 'b') {
            at = take_balanced(match, at, &pattern);
        } else if (escaped == 'f') {
            at = take_frontier(match, at, &pattern);
        } else if (is_within(escaped, '0', '9')) {
            at = take_reference(match, at, &pattern);
        } else {
            struct slice item = first_item(match, pattern);
            pattern += item.size;
            if (*pattern == '*' || *pattern == '+' || *pattern == '-' || *pattern == '?')
                return match_repeats(match, at, item);
            at = item_fits(match, item, at) ? at + 1 : NULL;
        }
    }
    return at;
}

static const char *match_rest(struct match *match, const char *at, const char *pattern)
{
    if (++match->depth > MAX_DEPTH)
        luaL_error(match->lua, "pattern too complex");
    const char *end = match_items(match, at, pattern);
    match->depth--;
    return end;
}

bool pattern_match(struct match *match, const char *pattern, size_t offset)
{
    match->depth = 0;
    match->capture_count = 0;
    const char *start = match->subject.data + offset;
    const char *end = match_rest(match, start, pattern);
    if (end != NULL)
        match->whole = (struct slice){start, (size_t)(end - start)};
    return end != NULL;
}

void pattern_push_capture(const struct match *match, int number)
{
    const struct capture *capture = &match->captures[number];
    if (number == 0 && match->capture_count == 0)
        lua_pushlstring(match->lua, match->whole.data, match->whole.size);
    else if (number >= match->capture_count)
        luaL_error(match->lua, "invalid capture index");
    else if (capture->end == NULL)
        luaL_error(match->lua, "unfinished capture");
    else if (capture->is_position)
        lua_pushinteger(match->lua, capture->start - match->subject.data + 1);
    else
        lua_pushlstring(match->lua, capture->start, (size_t)(capture->end - capture->start));
}

int pattern_push_captures(const struct match *match, bool or_whole)
{
    int count = match->capture_count == 0 && or_whole ? 1 : match->capture_count;
    luaL_checkstack(match->lua, count, "too many captures");
    for (int number = 0; number < count; number++)
        pattern_push_capture(match, number);
    return count;
}
