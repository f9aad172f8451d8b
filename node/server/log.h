#pragma once

#include "replication/io/host.h"

#define FAILURE_PREFIX "rankd: "

/* Writes one line to stderr, with the time. Any thread may call it. */
void log_line(enum log_level level, const char *line);

/* Writes the error to stderr as one line, after the prefix, and returns EXIT_FAILURE. */
int report_failure(const struct error *error);
