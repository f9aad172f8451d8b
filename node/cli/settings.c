#include "node/cli/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/memory.h"
#include "replication/membership.h"
#include "replication/runtime/address.h"

enum kind {
    KIND_TEXT,
    KIND_ADDRESS,
    KIND_ZONE,
    KIND_CHOICE, /* one of the words of the placeholder */
    KIND_COUNT,
    KIND_SIZE,
    KIND_DURATION,
};

struct setting {
    const char *name;
    const char *placeholder;
    unsigned subcommands;
    enum kind kind;
    size_t offset;
    const char *fallback; /* these three as a user would write them */
    const char *least;
    const char *most;
    const char *help;
};

#define FIELD(name) offsetof(struct settings, name)

/* clang-format off */
static const struct setting table[] = {
    {"dir", "DIR", SUBCOMMAND_SERVE, KIND_TEXT, FIELD(directory), "./rankd-data",
     .help = "Where the node keeps its data."},
    {"listen", "HOST:PORT", SUBCOMMAND_SERVE, KIND_ADDRESS, FIELD(listen), "127.0.0.1:6379",
     .help = "Where it listens for clients."},
    {"name", "NAME", SUBCOMMAND_SERVE, KIND_TEXT, FIELD(name),
     .help = "Its name in the cluster. The data directory remembers it."},
    {"cluster", "NAME=HOST:PORT,...", SUBCOMMAND_SERVE, KIND_TEXT, FIELD(cluster),
     .help = "The founding nodes and their peer addresses. Used only with a new data directory."},
    {"peer-listen", "HOST:PORT", SUBCOMMAND_SERVE, KIND_ADDRESS, FIELD(peer_listen),
     .help = "Where it listens for other nodes, if not at its own address in the cluster."},
    {"join", "HOST:PORT", SUBCOMMAND_SERVE, KIND_ADDRESS, FIELD(join),
     .help = "The peer address of any member, to join its cluster. Used only with a new directory."},
    {"role", "voter|replica", SUBCOMMAND_SERVE, KIND_CHOICE, FIELD(role), "voter",
     .help = "What a new node becomes. A replica has all the data, and no vote."},
    {"advertise", "HOST:PORT", SUBCOMMAND_SERVE, KIND_ADDRESS, FIELD(advertise),
     .help = "Where clients reach it, if not where it listens."},
    {"peer-advertise", "HOST:PORT", SUBCOMMAND_SERVE, KIND_ADDRESS, FIELD(peer_advertise),
     .help = "Where other nodes reach it, if not where it listens."},
    {"zone", "NAME", SUBCOMMAND_SERVE, KIND_ZONE, FIELD(zone),
     .help = "Its datacenter or region."},
    {"leader-zone", "NAME", SUBCOMMAND_SERVE, KIND_ZONE, FIELD(leader_zone),
     .help = "Keep the leader in this zone while that is healthy. Give it to every voter."},
    {"request-timeout", "TIME", SUBCOMMAND_SERVE, KIND_DURATION, FIELD(request_timeout_ms),
     "1500ms", "10ms", "1h",
     .help = "How long a command may wait for the cluster."},
    {"once-retention", "TIME", SUBCOMMAND_SERVE, KIND_DURATION, FIELD(once_retention_ms),
     "10m", "1s", "720h",
     .help = "How long the cluster remembers a ONCE token that this node was the first to get."},
    {"snapshot-log-size", "SIZE", SUBCOMMAND_SERVE, KIND_SIZE, FIELD(snapshot_log_size),
     "64mb", "1kb", "1024gb",
     .help = "Take a snapshot when the log outgrows both this and the data."},
    {"segment-size", "SIZE", SUBCOMMAND_SERVE, KIND_SIZE, FIELD(segment_size),
     "8mb", "4kb", "1gb",
     .help = "The size of each file of the log."},

    {"nodes", "N", SUBCOMMAND_DEV, KIND_COUNT, FIELD(nodes), "3", "1", "9",
     .help = "How many nodes to run."},
    {"port", "PORT", SUBCOMMAND_DEV, KIND_COUNT, FIELD(port), "6379", "1", "65535",
     .help = "The first node's client port. The others take the next ones."},
    {"dir", "DIR", SUBCOMMAND_DEV, KIND_TEXT, FIELD(directory), "./rankd-dev",
     .help = "Where the nodes keep their data, each in a directory of its own."},
};
/* clang-format on */

/* A duration needs its unit, because no guess would be safe. */
static const struct {
    enum kind kind;
    const char *suffix;
    uint64_t scale;
} units[] = {
    {KIND_COUNT, "", 1},
    {KIND_SIZE, "", 1},
    {KIND_SIZE, "b", 1},
    {KIND_SIZE, "kb", 1 << 10},
    {KIND_SIZE, "mb", 1 << 20},
    {KIND_SIZE, "gb", 1 << 30},
    {KIND_DURATION, "ms", 1},
    {KIND_DURATION, "s", 1000},
    {KIND_DURATION, "m", 60 * 1000},
    {KIND_DURATION, "h", 60 * 60 * 1000},
};

static bool is_quantity(enum kind kind)
{
    return kind >= KIND_COUNT;
}

static bool parse_quantity(enum kind kind, const char *text, uint64_t *value)
{
    char *suffix;
    errno = 0;
    uint64_t number = strtoull(text, &suffix, 10);
    if (!isdigit((unsigned char)text[0]) || errno != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].kind == kind && strcasecmp(suffix, units[i].suffix) == 0)
            return !__builtin_mul_overflow(number, units[i].scale, value);
    }
    return false;
}

static bool set_quantity(const struct setting *setting, uint64_t *field, const char *text,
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

static bool is_choice(const char *choices, const char *text)
{
    for (size_t size; *choices != '\0'; choices += size + (choices[size] == '|')) {
        size = strcspn(choices, "|");
        if (strlen(text) == size && strncasecmp(choices, text, size) == 0)
            return true;
    }
    return false;
}

static bool set(struct settings *settings, const struct setting *setting, const char *text,
                struct error *error)
{
    void *field = (char *)settings + setting->offset;
    if (is_quantity(setting->kind))
        return set_quantity(setting, field, text, error);
    *(const char **)field = text;
    struct address address;
    switch (setting->kind) {
    case KIND_ADDRESS:
        return address_parse(text, &address, error);
    case KIND_ZONE:
        return member_set_zone(&(struct member){0}, text, error);
    case KIND_CHOICE:
        return is_choice(setting->placeholder, text) ||
               error_set(error, 0, "'%s' is not one of %s", text, setting->placeholder);
    default:
        return true;
    }
}

static const struct setting *find(enum subcommand subcommand, const char *name, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if ((table[i].subcommands & subcommand) != 0 && strlen(table[i].name) == size &&
            memcmp(table[i].name, name, size) == 0)
            return &table[i];
    }
    return NULL;
}

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

bool settings_parse(struct settings *settings, enum subcommand subcommand, char *const *arguments,
                    struct error *error)
{
    *settings = (struct settings){0};
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if ((table[i].subcommands & subcommand) != 0 && table[i].fallback != NULL &&
            !set(settings, &table[i], table[i].fallback, error))
            return false;
    }

    while (*arguments != NULL) {
        const char *flag = *arguments++;
        size_t size = strcspn(flag, "=");
        const struct setting *setting = is_flag(flag) ? find(subcommand, flag + 2, size - 2) : NULL;
        if (setting == NULL)
            return error_set(error, 0, "unknown %s '%.*s'; --help lists the flags",
                             flag[0] == '-' ? "flag" : "argument", (int)size, flag);

        const char *value = "";
        if (flag[size] == '=')
            value = flag + size + 1;
        else if (*arguments != NULL && !is_flag(*arguments))
            value = *arguments++;
        if (value[0] == '\0')
            return error_set(error, 0, "--%s needs a value: %s", setting->name,
                             setting->placeholder);
        if (!set(settings, setting, value, error))
            return error_wrap(error, "--%s", setting->name);
    }
    return true;
}

const char **settings_describe(const struct settings *settings, enum subcommand subcommand)
{
    struct {
        const char *words[2 * COUNT_OF(table) + 1];
        char numbers[COUNT_OF(table)][sizeof "18446744073709551615ms"];
    } *description = must_calloc(1, sizeof *description);

    const char **word = description->words;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if ((table[i].subcommands & subcommand) == 0)
            continue;
        const void *field = (const char *)settings + table[i].offset;
        const char *value = description->numbers[i];
        if (is_quantity(table[i].kind))
            (void)snprintf(description->numbers[i], sizeof description->numbers[i], "%" PRIu64 "%s",
                           *(const uint64_t *)field, table[i].kind == KIND_DURATION ? "ms" : "");
        else if (*(const char *const *)field != NULL)
            value = *(const char *const *)field;
        *word++ = table[i].name;
        *word++ = value;
    }
    return description->words;
}

void settings_print_help(enum subcommand subcommand, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const struct setting *setting = &table[i];
        if ((setting->subcommands & subcommand) == 0)
            continue;
        (void)fprintf(out, "  --%s %s", setting->name, setting->placeholder);
        if (setting->fallback != NULL)
            (void)fprintf(out, "  (default %s)", setting->fallback);
        (void)fprintf(out, "\n      %s\n", setting->help);
    }
}
