/* The two conversions of C++'s <charconv> that C lacks: exact, fast and blind to the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the shortest "[-]d[.ddd]e(+|-)dd[d]" that reads back as `value`, or "[-]inf" or "[-]nan",
 * and returns its end. It takes at most 24 bytes. */
char *charconv_print_scientific(char *out, char *out_end, double value);

/* Reads a whole text as a decimal number in range, with no "+" in front, or as "inf" or "nan". */
bool charconv_parse(const char *text, size_t size, double *value);

#ifdef __cplusplus
}
#endif
