/* Reading INFO's reply: lines of "name:value", where a value may be a list of "name=value,...". */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"

/* These give an empty text, or 0, for what is not there. */
struct slice info_field(struct slice info, const char *name);
struct slice info_item(struct slice list, const char *name);
uint64_t info_number(struct slice text);

/* Takes the text up to the next separator off `rest`, and the separator too. */
struct slice info_cut(struct slice *rest, char separator);
