/* Where settings come from: flags, RANKD_* variables and a file. Whichever is read first wins, but
 * a bad value is an error in any of them. */
#pragma once

#include "node/cli/setting.h"

enum {
    SOURCES_MAX_ROWS = 128
};

struct sources {
    const struct setting *rows;
    size_t row_count;
    unsigned subcommand; /* rows without this bit do not exist */
    void *values;        /* the struct that the rows' offsets are into; it borrows all texts */

    /* These start out as zeros. */
    const char *chosen[SOURCES_MAX_ROWS];
    bool is_in_file[SOURCES_MAX_ROWS];
};

/* "--flag value", "--flag=value", "--switch" and positional arguments, up to a NULL. */
bool sources_read_arguments(struct sources *sources, char *const *arguments, struct error *error);

/* "NAME=value" up to a NULL. An empty variable is not set. One that names no setting is no error,
 * since the environment is not rankd's alone, but `stray` gets its name. */
bool sources_read_variables(struct sources *sources, char *const *variables, struct slice *stray,
                            struct error *error);

/* An INI file. The values borrow from `text`, which the caller frees even after a failure. */
bool sources_read_file(struct sources *sources, const char *path, char **text, struct error *error);

/* Comes last. */
bool sources_read_defaults(struct sources *sources, struct error *error);

/* Whether this "NAME=value" is in the space of rankd's variables. */
bool sources_owns_variable(const char *variable);
