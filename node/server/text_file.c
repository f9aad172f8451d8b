#include "node/server/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/memory.h"

#define UTF8_MARK "\xef\xbb\xbf"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Reads one byte more than is allowed, and never asks for the size, since a pipe has none. */
static bool read_text(FILE *file, char *text, size_t max_size, struct error *error)
{
    size_t size = fread(text, 1, max_size + 1, file);
    if (ferror(file))
        return error_set(error, errno, "%s", strerror(errno));
    if (size > max_size)
        return error_set(error, 0, "it is larger than %zu bytes", max_size);
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff") || strlen(text) < size)
        return error_set(error, 0, "it is UTF-16 or binary; save it as UTF-8 text");
    if (starts_with(text, UTF8_MARK))
        memmove(text, text + strlen(UTF8_MARK), size + 1 - strlen(UTF8_MARK));
    return true;
}

char *text_file_read(const char *path, size_t max_size, struct error *error)
{
    char *text = must_calloc(1, max_size + 1);
    FILE *file = fopen(path, "re");
    bool ok = file != NULL ? read_text(file, text, max_size, error)
                           : error_set(error, errno, "%s", strerror(errno));
    if (file != NULL)
        (void)fclose(file);
    if (ok)
        return text;
    free(text);
    error_wrap(error, "cannot read %s", path);
    return NULL;
}
