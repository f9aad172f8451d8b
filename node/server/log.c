#include "node/server/log.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* How many bytes at the start of `text` could end a line or command a terminal: in ASCII, or in
 * UTF-8 as a C1 control, a line separator or a paragraph separator. */
static size_t control_size(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] <= 0x9f)
        return 2;
    if (strncmp(text, "\u2028", 3) == 0 || strncmp(text, "\u2029", 3) == 0)
        return 3;
    return iscntrl(bytes[0]) ? 1 : 0;
}

/* One write, so that the lines of different threads do not mix. Control characters are masked, so
 * that no text can forge a line. */
static void put_line(const char *prefix, const char *text)
{
    char line[1024];
    (void)snprintf(line, sizeof line, "%s%s", prefix, text);
    size_t size = 0;
    for (; line[size] != '\0'; size++) {
        memset(line + size, '?', control_size(line + size));
    }
    line[size++] = '\n';
    (void)fwrite(line, 1, size, stderr);
}

void log_line(enum log_level level, const char *line)
{
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);

    char prefix[64];
    size_t size = strftime(prefix, sizeof prefix, "%FT%T", &utc);
    (void)snprintf(prefix + size, sizeof prefix - size, ".%03ldZ %s ", now.tv_nsec / 1000000,
                   level == LOG_WARNING ? "warning" : "info");
    put_line(prefix, line);
}

int report_failure(const struct error *error)
{
    put_line(FAILURE_PREFIX, error->text);
    return EXIT_FAILURE;
}
