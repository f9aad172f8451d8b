#include "node/tools/source_url.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "proto/base/memory.h"
#include "proto/resp/number.h"
#include "replication/runtime/address.h"

#define DEFAULT_PORT ":6379"

static bool refuse(const char *fault, struct error *error)
{
    return error_set(error, 0,
                     "the source's URL %s; it should be like redis://USER:PASSWORD@HOST:PORT/DB",
                     fault);
}

/* In place. Gives NULL for an empty text. */
static bool decode(char *text, const char **decoded)
{
    *decoded = text != NULL && text[0] != '\0' ? text : NULL;
    if (text == NULL)
        return true;
    char *out = text;
    for (; *text != '\0'; text++, out++) {
        *out = *text;
        if (*text != '%')
            continue;
        if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
            return false;
        *out = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        if (*out == '\0')
            return false;
        text += 2;
    }
    *out = '\0';
    return true;
}

/* With no colon it is a password, as for redis-cli. */
static bool parse_login(struct source_url *url, char *login, struct error *error)
{
    char *user = strchr(login, ':') != NULL ? strsep(&login, ":") : NULL;
    return (decode(user, &url->user) && decode(login, &url->password)) ||
           refuse("has a bad %-escape (write % itself as %25)", error);
}

static bool parse_place(struct source_url *url, char *place, struct error *error)
{
    const char *host = strsep(&place, "/");
    const char *colon = strrchr(host, ':');
    bool has_port = colon != NULL && strchr(colon, ']') == NULL;
    int size =
        snprintf(url->address, sizeof url->address, "%s%s", host, has_port ? "" : DEFAULT_PORT);
    if (size > ADDRESS_MAX || !address_parse(url->address, &(struct address){0}, error))
        return refuse("has no valid host and port", error);

    int64_t database = EVERY_DATABASE;
    if (place != NULL && place[0] != '\0' &&
        (!resp_parse_integer(slice_of(place), &database) || database < 0 || database > INT_MAX))
        return refuse("ends in something other than a database's number", error);
    url->database = (int)database;
    return true;
}

bool source_url_parse(struct source_url *url, const char *text, struct error *error)
{
    *url = (struct source_url){.storage = must_strdup(text)};
    char *rest = strstr(url->storage, "://");
    if (rest == NULL)
        return refuse("does not start with redis:// or rediss://", error);
    *rest = '\0';
    rest += strlen("://");
    const char *scheme = url->storage;
    url->tls = strcasecmp(scheme, "rediss") == 0 || strcasecmp(scheme, "valkeys") == 0;
    if (!url->tls && strcasecmp(scheme, "redis") != 0 && strcasecmp(scheme, "valkey") != 0)
        return refuse("does not start with redis:// or rediss://", error);

    /* The last one, since people rarely escape those in a password. */
    char *at = strrchr(rest, '@');
    if (at == NULL)
        return parse_place(url, rest, error);
    *at = '\0';
    return parse_login(url, rest, error) && parse_place(url, at + 1, error);
}

void source_url_release(struct source_url *url)
{
    free(url->storage);
}
