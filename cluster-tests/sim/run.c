#include "cluster-tests/sim/run.h"

#include <inttypes.h>
#include <stdlib.h>

void run_fail(const struct run *run, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    (void)fprintf(run->trace != NULL ? run->trace : stderr,
                  "FAILED: %s, seed %" PRIu64 ", at %.3f ms: %.*s\n", run->scenario, run->seed,
                  (double)run_now_us(run) / US_PER_MS, (int)text.size, text.data);
    (void)fflush(NULL);
    _Exit(EXIT_FAILURE); /* in the middle of a turn, so a leak check would only add noise */
}

void run_note(const struct run *run, const char *format, ...)
{
    if (run->trace == NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(run->trace, "%10.3f ms  ", (double)run_now_us(run) / US_PER_MS);
    (void)vfprintf(run->trace, format, arguments);
    (void)fputc('\n', run->trace);
    va_end(arguments);
}
