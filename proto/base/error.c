#include "proto/base/error.h"

#include <stdio.h>

#include "proto/base/buffer.h"

bool error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    error->code = code;
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    buffer_printf(&text, ": %s", error->text);
    error_set(error, error->code, "%s", text.data);
    buffer_release(&text);
    return false;
}
