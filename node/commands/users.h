/* Who may connect, and what each may do. What a command needs follows from its row's flags.
 *
 * Users belong to one node, and are checked where a command comes in. The log knows none. */
#pragma once

#include "node/commands/command.h"

#define DEFAULT_USER "default"

enum {
    USERS_MAX = 64,
    USER_NAME_MAX_SIZE = 64,
    PASSWORD_MAX_SIZE = 512,
    PASSWORD_DIGEST_SIZE = 32,
};

/* Each includes those before it. */
enum rights {
    RIGHTS_READ,
    RIGHTS_WRITE,
    RIGHTS_ADMINISTER,
};

struct user {
    char name[USER_NAME_MAX_SIZE + 1];
    enum rights rights;
    unsigned char password_digest[PASSWORD_DIGEST_SIZE];
};

/* All zeros is nobody. */
struct users {
    size_t count;
    struct user items[USERS_MAX];
};

bool users_add(struct users *users, const char *name, enum rights rights, struct slice password,
               struct error *error);

/* Returns NULL if there is no such user. */
const struct user *users_find(const struct users *users, struct slice name);

/* Returns NULL for a wrong name or password, in a time that does not depend on the right one. */
const struct user *users_authenticate(const struct users *users, struct slice name,
                                      struct slice password);

/* Whether it has yet to authenticate. */
static inline bool connection_is_stranger(const struct connection *connection,
                                          const struct instance *instance)
{
    return connection->user == NULL && instance->process.users != NULL;
}

static inline const char *connection_user_name(const struct connection *connection)
{
    return connection->user != NULL ? connection->user->name : DEFAULT_USER;
}

#define NO_AUTH "NOAUTH Authentication required."

/* Checks a resolved call against its connection's user. If that user may only read, a script is
 * given the row that only reads. */
bool users_permit(struct call *call, struct error *error);
