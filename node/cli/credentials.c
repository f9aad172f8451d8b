#include "node/cli/credentials.h"

#include <ctype.h>
#include <stdlib.h>

#include "node/server/text_file.h"

#define LINE_ENDS "\r\n"
#define BLANKS " \t"

enum {
    MAX_SECRET_FILE_SIZE = 4096,

    /* One recorded handshake lets guesses at the cluster secret be tried offline. */
    MIN_CLUSTER_SECRET_SIZE = 32,
    MIN_CLUSTER_SECRET_VARIETY = 8,
};

/* Moves the line to the front and returns NULL, or says what is wrong. A space at either end is
 * invisible, and may or may not be meant. */
static const char *cut_line(char *text)
{
    char *line = text + strspn(text, LINE_ENDS);
    size_t size = strcspn(line, LINE_ENDS);
    if (text[strspn(text, LINE_ENDS BLANKS)] == '\0')
        return "is empty";
    if (line[size + strspn(line + size, LINE_ENDS BLANKS)] != '\0')
        return "has more than one line";
    if (isblank((unsigned char)line[0]) || isblank((unsigned char)line[size - 1]))
        return "has a space at the start or the end of its line";
    if (size > PASSWORD_MAX_SIZE)
        return "has a line of more than 512 bytes";
    memmove(text, line, size);
    memset(text + size, 0, strlen(text + size));
    return NULL;
}

char *secret_read(const char *path, struct error *error)
{
    char *text = text_file_read(path, MAX_SECRET_FILE_SIZE, error);
    const char *fault = text != NULL ? cut_line(text) : NULL;
    if (fault == NULL)
        return text;
    secret_free(text);
    error_set(error, 0, "%s %s", path, fault);
    return NULL;
}

void secret_free(char *secret)
{
    explicit_bzero(secret, strlen(secret));
    free(secret);
}

static size_t count_different_bytes(const char *text)
{
    size_t count = 0;
    for (; *text != '\0'; text++)
        count += strchr(text + 1, *text) == NULL;
    return count;
}

static bool load_cluster_secret(struct credentials *credentials, const char *path,
                                struct error *error)
{
    char *secret = secret_read(path, error);
    if (secret == NULL)
        return false;
    if (strlen(secret) >= MIN_CLUSTER_SECRET_SIZE &&
        count_different_bytes(secret) >= MIN_CLUSTER_SECRET_VARIETY)
        credentials->peer_tls = tls_context_with_secret(slice_of(secret), error);
    else
        error_set(error, 0,
                  "the secret in %s could be guessed; it needs %d random characters or more, "
                  "as from: openssl rand -hex 32",
                  path, MIN_CLUSTER_SECRET_SIZE);
    secret_free(secret);
    return credentials->peer_tls != NULL;
}

static bool add_user(struct users *users, const char *name, enum rights rights, const char *path,
                     struct error *error)
{
    char *password = secret_read(path, error);
    if (password == NULL)
        return false;
    bool added = users_add(users, name, rights, slice_of(password), error);
    secret_free(password);
    return added;
}

static char *trimmed(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t size = strlen(text); size > 0 && isblank((unsigned char)text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

/* Someone may have put a password where its file belongs, so an error names only the user. */
static bool add_listed_user(struct users *users, char *item, enum rights rights,
                            struct error *error)
{
    const char *name = trimmed(strsep(&item, "="));
    if (item == NULL)
        return error_set(error, 0, "each user must be given as NAME=FILE");
    if (add_user(users, name, rights, trimmed(item), error))
        return true;
    if (error->code != 0)
        error_set(error, error->code, "cannot read the password file: %s", strerror(error->code));
    return error_wrap(error, "user '%s'", name);
}

static bool add_listed_users(struct users *users, const char *list, enum rights rights,
                             struct error *error)
{
    if (list == NULL)
        return true;
    char *copy = must_strdup(list);
    char *place = NULL;
    bool ok = true;
    for (char *item = strtok_r(copy, ",", &place); ok && item; item = strtok_r(NULL, ",", &place))
        ok = add_listed_user(users, item, rights, error);
    free(copy);
    return ok;
}

static bool load_users(struct credentials *credentials, const struct settings *settings,
                       struct error *error)
{
    if (settings->password_file == NULL)
        return (settings->read_write_users == NULL && settings->read_only_users == NULL) ||
               error_set(error, 0, "users need --password-file, or anyone could do anything");
    struct users *users = credentials->users = must_calloc(1, sizeof *users);
    if (!add_user(users, DEFAULT_USER, RIGHTS_ADMINISTER, settings->password_file, error))
        return error_wrap(error, "--password-file");
    if (!add_listed_users(users, settings->read_write_users, RIGHTS_WRITE, error))
        return error_wrap(error, "--read-write-users");
    return add_listed_users(users, settings->read_only_users, RIGHTS_READ, error) ||
           error_wrap(error, "--read-only-users");
}

static bool load_certificate(struct credentials *credentials, const struct settings *settings,
                             struct error *error)
{
    if ((settings->tls_cert_file == NULL) != (settings->tls_key_file == NULL))
        return error_set(error, 0, "--tls-cert-file and --tls-key-file go together");
    if (settings->tls_cert_file == NULL)
        return true;
    credentials->client_tls =
        tls_context_with_certificate(settings->tls_cert_file, settings->tls_key_file, error);
    return credentials->client_tls != NULL;
}

bool credentials_load(struct credentials *credentials, const struct settings *settings,
                      struct error *error)
{
    *credentials = (struct credentials){0};
    if (settings->cluster_secret_file != NULL &&
        !load_cluster_secret(credentials, settings->cluster_secret_file, error))
        return error_wrap(error, "--cluster-secret-file");
    return load_users(credentials, settings, error) &&
           load_certificate(credentials, settings, error);
}

void credentials_release(struct credentials *credentials)
{
    tls_context_destroy(credentials->peer_tls);
    tls_context_destroy(credentials->client_tls);
    free(credentials->users);
}
