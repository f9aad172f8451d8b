/* The syntax of a configuration file: "key = value" lines, comments after # or ;, and [headings],
 * which mean nothing. A value may be in quotes, and must be if it has a space before # or ;. */
#pragma once

#include "proto/base/error.h"

typedef bool ini_visitor(void *argument, const char *key, const char *value, struct error *error);

/* Cuts `text` into values, which stay in it. An error starts with the number of its line. */
bool ini_file_parse(char *text, ini_visitor *visit, void *argument, struct error *error);
