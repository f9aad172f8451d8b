#include "node/cli/setting.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "node/clients/staleness.h"
#include "proto/base/memory.h"
#include "replication/membership.h"
#include "replication/runtime/address.h"
#include "replication/runtime/founders.h"

/* Sizes are as in Redis, and as in Kubernetes. A duration needs its unit, because no guess would be
 * safe. */
static const struct {
    enum setting_kind kind;
    const char *suffixes;
    uint64_t scale;
} units[] = {
    {KIND_COUNT, "", 1},
    {KIND_SIZE, "|b", 1},
    {KIND_SIZE, "kb|ki|kib", 1 << 10},
    {KIND_SIZE, "mb|mi|mib", 1 << 20},
    {KIND_SIZE, "gb|gi|gib", 1 << 30},
    {KIND_SIZE, "k", 1000},
    {KIND_SIZE, "m", 1000000},
    {KIND_SIZE, "g", 1000000000},
    {KIND_DURATION, "ms", 1},
    {KIND_DURATION, "s", 1000},
    {KIND_DURATION, "m", 60 * 1000},
    {KIND_DURATION, "h", 60 * 60 * 1000},
};

static bool is_choice(const char *choices, const char *text)
{
    for (;; choices++) {
        size_t size = strcspn(choices, "|");
        if (strlen(text) == size && strncasecmp(choices, text, size) == 0)
            return true;
        choices += size;
        if (*choices == '\0')
            return false;
    }
}

static bool parse_quantity(enum setting_kind kind, const char *text, uint64_t *value)
{
    char *suffix;
    errno = 0;
    uint64_t number = strtoull(text, &suffix, 10);
    if (!isdigit((unsigned char)text[0]) || errno != 0)
        return false;
    suffix += strspn(suffix, " ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].kind == kind && is_choice(units[i].suffixes, suffix))
            return !__builtin_mul_overflow(number, units[i].scale, value);
    }
    return false;
}

static bool assign_quantity(const struct setting *setting, uint64_t *field, const char *text,
                            struct error *error)
{
    static const char *const kinds[] = {
        [KIND_COUNT] = "a whole number",
        [KIND_SIZE] = "a size (in b, kb, mb or gb)",
        [KIND_DURATION] = "a time (in ms, s, m or h)",
    };
    uint64_t least;
    uint64_t most;
    if (parse_quantity(setting->kind, text, field) &&
        parse_quantity(setting->kind, setting->least, &least) && *field >= least &&
        parse_quantity(setting->kind, setting->most, &most) && *field <= most)
        return true;
    return error_set(error, 0, "'%s' is not %s from %s to %s", text, kinds[setting->kind],
                     setting->least, setting->most);
}

static bool assign_read_level(uint64_t *field, const char *text, struct error *error)
{
    static const char prefix[] = "bounded:";
    *field = is_choice("local", text) ? STALENESS_ANY : STALENESS_NONE;
    return is_choice("linearizable|local", text) ||
           (strncasecmp(text, prefix, strlen(prefix)) == 0 &&
            parse_quantity(KIND_DURATION, text + strlen(prefix), field) &&
            *field <= MAX_BOUND_MS) ||
           error_set(error, 0,
                     "'%s' is not linearizable, local, or bounded with a time of up to 24h, as in "
                     "bounded:100ms",
                     text);
}

static bool assign_switch(bool *field, const char *text, struct error *error)
{
    *field = is_choice("yes|true|on|1", text);
    return *field || is_choice("no|false|off|0", text) ||
           error_set(error, 0, "'%s' is not yes or no", text);
}

bool setting_is_named(const struct setting *setting, struct slice name)
{
    if (strlen(setting->name) != name.size)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        if (setting->name[i] != (name.data[i] == '_' ? '-' : tolower((unsigned char)name.data[i])))
            return false;
    }
    return true;
}

bool setting_assign(const struct setting *setting, void *values, const char *text,
                    struct error *error)
{
    void *field = (char *)values + setting->offset;
    if (text[0] == '\0')
        return error_set(error, 0, "it needs a value: %s", setting->placeholder);
    if (setting->kind < KIND_SWITCH)
        *(const char **)field = text;
    switch (setting->kind) {
    case KIND_TEXT:
        return true;
    case KIND_ADDRESS:
        return address_parse(text, &(struct address){0}, error);
    case KIND_NAME:
        return member_set_name(&(struct member){0}, text, error) || error_wrap(error, "'%s'", text);
    case KIND_FOUNDERS:
        return founders_parse(text, &(struct membership){0}, error);
    case KIND_ZONE:
        return member_set_zone(&(struct member){0}, text, error) || error_wrap(error, "'%s'", text);
    case KIND_CHOICE:
        return is_choice(setting->placeholder, text) ||
               error_set(error, 0, "'%s' is not one of %s", text, setting->placeholder);
    case KIND_SWITCH:
        return assign_switch(field, text, error);
    case KIND_READ_LEVEL:
        return assign_read_level(field, text, error);
    default:
        return assign_quantity(setting, field, text, error);
    }
}

const char *setting_text(const struct setting *setting, const void *values,
                         char room[SETTING_TEXT_ROOM])
{
    const void *field = (const char *)values + setting->offset;
    if (setting->kind < KIND_SWITCH)
        return *(const char *const *)field != NULL ? *(const char *const *)field : "";
    if (setting->kind == KIND_SWITCH)
        return *(const bool *)field ? "yes" : "no";
    uint64_t number = *(const uint64_t *)field;
    bool is_level = setting->kind == KIND_READ_LEVEL;
    if (is_level && (number == STALENESS_NONE || number == STALENESS_ANY))
        return number == STALENESS_NONE ? "linearizable" : "local";
    (void)snprintf(room, SETTING_TEXT_ROOM, "%s%" PRIu64 "%s", is_level ? "bounded:" : "", number,
                   is_level || setting->kind == KIND_DURATION ? "ms" : "");
    return room;
}
