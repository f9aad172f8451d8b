/* The secret, passwords and certificate in the files that the settings name. */
#pragma once

#include "node/cli/settings.h"
#include "node/clients/users.h"
#include "replication/runtime/tls.h"

/* Each is NULL unless it is configured. */
struct credentials {
    struct tls_context *peer_tls;
    struct tls_context *client_tls;
    struct users *users;
};

/* Release them even after a failure. */
bool credentials_load(struct credentials *credentials, const struct settings *settings,
                      struct error *error);

void credentials_release(struct credentials *credentials);

/* The one line of a file, without line ends, or NULL. Give it back with secret_free(). */
char *secret_read(const char *path, struct error *error);

void secret_free(char *secret);
