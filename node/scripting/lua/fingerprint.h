/* The fingerprint of the sandbox: what a battery of scripts returns, and what each one costs.
 *
 * A script in the log means whatever the interpreter makes of it, and that depends on how Lua,
 * cjson and bit were compiled, on libc and MPFR, and on the processor. So the fingerprint is a
 * constant of the log's format, and a rankd that gives another must apply no log. */
#pragma once

#include "proto/base/error.h"

/* Runs the battery in a sandbox of its own. The error names every script that differs. */
bool fingerprint_check(struct error *error);
