/* A check's result, for a person or for a program. */
#pragma once

#include "cluster-tests/checker/check.h"

void report_text(struct buffer *out, const struct check *check);
void report_json(struct buffer *out, const struct check *check);
