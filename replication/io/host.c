#include "replication/io/host.h"

#include "proto/base/buffer.h"

void host_log(struct host *host, enum log_level level, const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    host->log(host, level, line.data);
    buffer_release(&line);
}
