#include "proto/resp/charconv.h"

#include <charconv>

char *charconv_print_scientific(char *out, char *out_end, double value)
{
    return std::to_chars(out, out_end, value, std::chars_format::scientific).ptr;
}

bool charconv_parse(const char *text, size_t size, double *value)
{
    auto [end, failure] = std::from_chars(text, text + size, *value);
    return failure == std::errc() && end == text + size;
}
