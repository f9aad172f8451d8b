/* Reading tries three ways, each slower and more general than the last: a short decimal, a plain
 * one, and strtod() for the rest. Printing takes the shortest digits from <charconv>, and
 * decides only where the point goes. */
#include "proto/resp/number.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/resp/charconv.h"

bool resp_parse_integer(struct slice text, int64_t *value)
{
    bool negative = text.size > 0 && text.data[0] == '-';
    size_t digits = text.size - negative;
    /* 19 digits hold every int64_t, and cannot overflow a uint64_t. */
    if (digits == 0 || digits > 19 || (text.data[negative] == '0' && text.size > 1))
        return false;
    uint64_t magnitude = 0;
    for (size_t i = negative; i < text.size; i++) {
        unsigned digit = (unsigned char)text.data[i] - '0';
        if (digit > 9)
            return false;
        magnitude = 10 * magnitude + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

/* Digits with at most one point. If they and the power of ten are both exact as doubles, then one
 * division rounds correctly (Clinger's fast path). */
static inline bool parse_short(struct slice text, double *value)
{
    static_assert(FLT_EVAL_METHOD == 0, "a quotient must be rounded only once");
    static const double POWERS[] = {1,   1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,
                                    1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17};
    if (text.size == 0 || text.size > 19)
        return false;
    const char *start = text.data + (text.data[0] == '-'), *end = text.data + text.size;
    uint64_t digits = 0;
    const char *point = resp_take_digits(start, end, &digits);
    if (point == start ||
        (point < end && (*point != '.' || resp_take_digits(point + 1, end, &digits) < end)) ||
        digits > UINT64_C(1) << DBL_MANT_DIG)
        return false;
    double magnitude = (double)(int64_t)digits;
    if (point < end)
        magnitude /= POWERS[end - point - 1];
    *value = start > text.data ? -magnitude : magnitude;
    return true;
}

static bool parse_plain(struct slice text, double *value)
{
    return text.size > 0 && charconv_parse(text.data, text.size, value);
}

struct strtod_result {
    double value;
    size_t size; /* how much of the text was a number */
    bool out_of_range;
};

__attribute__((cold)) static struct strtod_result call_strtod(struct slice text)
{
    struct buffer copy = {0};
    buffer_append(&copy, text.data, text.size);
    buffer_append(&copy, "", 1);
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);
    assert(locale != NULL);
    char *end;
    errno = 0;
    double value = strtod_l(copy.data, &end, locale);
    /* A subnormal result also sets ERANGE. */
    bool out_of_range = errno == ERANGE && (value == 0 || isinf(value));
    struct strtod_result result = {value, (size_t)(end - copy.data), out_of_range};
    freelocale(locale);
    buffer_release(&copy);
    return result;
}

static bool accept_unless_nan(double parsed, double *value)
{
    if (isnan(parsed))
        return false;
    *value = parsed;
    return true;
}

__attribute__((noinline)) static bool parse_any_double(struct slice text, double *value)
{
    double plain;
    if (parse_plain(text, &plain))
        return accept_unless_nan(plain, value);
    if (text.size == 0 || (unsigned char)text.data[0] <= ' ')
        return false;
    struct strtod_result result = call_strtod(text);
    return result.size == text.size && !result.out_of_range &&
           accept_unless_nan(result.value, value);
}

bool resp_parse_double(struct slice text, double *value)
{
    return parse_short(text, value) || parse_any_double(text, value);
}

/* Goes through the text's digits beside the exact ones of `value`, whose number says where the
 * point is, whatever the exponent. */
bool resp_rounds_whole_number(struct slice text, double value)
{
    if (isinf(value))
        return false;
    char exact[DBL_MAX_10_EXP + 2];
    size_t whole_digits = (size_t)snprintf(exact, sizeof exact, "%.0f", fabs(value)), seen = 0;
    bool differs = false;
    for (size_t at = 0; at < text.size && (text.data[at] | 0x20) != 'e'; at++) {
        char digit = text.data[at];
        if ((digit | 0x20) == 'x')
            return true;
        if (digit < (seen == 0 ? '1' : '0') || digit > '9')
            continue;
        if (seen == 0 && abs(digit - exact[0]) == 8) /* rounding has crossed a power of ten */
            whole_digits = digit == '1' ? whole_digits + 1 : whole_digits - 1;
        if (seen >= whole_digits && digit != '0')
            return false;
        differs = differs || (seen < whole_digits && digit != exact[seen]);
        seen++;
    }
    return differs || (seen < whole_digits && exact[seen + strspn(exact + seen, "0")] != '\0');
}

bool resp_parse_bound(struct slice text, double *value)
{
    if (parse_short(text, value))
        return true;
    /* Half of all open ranges end in "+inf", which is not plain. */
    if (slice_equal(text, slice_of("+inf")))
        return accept_unless_nan(INFINITY, value);
    double plain;
    if (parse_plain(text, &plain))
        return accept_unless_nan(plain, value);
    struct strtod_result result = call_strtod(text);
    return (result.size == text.size || text.data[result.size] == '\0') &&
           accept_unless_nan(result.value, value);
}

#define TEN(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
#define HUNDRED(p)                                                                                 \
    TEN(p "0"), TEN(p "1"), TEN(p "2"), TEN(p "3"), TEN(p "4"), TEN(p "5"), TEN(p "6"),            \
        TEN(p "7"), TEN(p "8"), TEN(p "9")

/* The digits of a number below 1000, with the first in the lowest byte. */
static inline uint64_t three_digits(uint32_t number)
{
    static const char TEXTS[1000][4] = {HUNDRED("0"), HUNDRED("1"), HUNDRED("2"), HUNDRED("3"),
                                        HUNDRED("4"), HUNDRED("5"), HUNDRED("6"), HUNDRED("7"),
                                        HUNDRED("8"), HUNDRED("9")};
    uint32_t text;
    memcpy(&text, TEXTS[number], sizeof text);
    return le32toh(text);
}

/* Writes the last `count` of the eight digits of a number below 10^8. */
static inline char *put_eight(char *at, uint32_t number, unsigned count)
{
    uint32_t millions = number / 1000000, thousands = number / 1000;
    uint64_t digits = three_digits(millions) >> 8 |
                      three_digits(thousands - 1000 * millions) << 16 |
                      three_digits(number - 1000 * thousands) << 40;
    uint64_t text = htole64(digits >> (64 - 8 * count));
    memcpy(at, &text, sizeof text);
    return at + count;
}

/* Branches are predicted, so what follows the number need not wait to learn where it goes. */
static inline unsigned count_digits(uint32_t number)
{
    if (number < 10000)
        return number < 100 ? (number < 10 ? 1 : 2) : number < 1000 ? 3 : 4;
    return number < 1000000 ? (number < 100000 ? 5 : 6) : number < 10000000 ? 7 : 8;
}

static inline char *put_whole(char *at, uint64_t number)
{
    const uint64_t base = 100000000;
    if (number < base)
        return put_eight(at, (uint32_t)number, count_digits((uint32_t)number));
    uint64_t high = number / base;
    uint32_t first = (uint32_t)(high < base ? high : high / base);
    at = put_eight(at, first, count_digits(first));
    if (high >= base)
        at = put_eight(at, high % base, 8);
    return put_eight(at, number % base, 8);
}

size_t resp_print_integer(char *out, int64_t value)
{
    out[0] = '-';
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    return (size_t)(put_whole(out + (value < 0), magnitude) - out);
}

/* A positive number as d.ddd times ten to the `exponent`. */
struct decimal {
    char digits[RESP_NUMBER_ROOM];
    int count;
    int exponent;
};

static struct decimal shortest_decimal(double value)
{
    struct decimal decimal = {0};
    char text[RESP_NUMBER_ROOM];
    const char *end = charconv_print_scientific(text, text + sizeof text, value);
    const char *mark = end[-4] == 'e' ? end - 4 : end - 5;
    for (const char *at = mark + 2; at < end; at++)
        decimal.exponent = 10 * decimal.exponent + (*at - '0');
    if (mark[1] == '-')
        decimal.exponent = -decimal.exponent;
    decimal.count = mark == text + 1 ? 1 : (int)(mark - text) - 1;
    decimal.digits[0] = text[0];
    memcpy(decimal.digits + 1, text + 2, (size_t)decimal.count - 1);
    return decimal;
}

static char *put_text(char *at, const char *text, int size)
{
    return mempcpy(at, text, (size_t)size);
}

static char *put_zeros(char *at, int count)
{
    memset(at, '0', (size_t)count);
    return at + count;
}

/* The digits, with a point after the first `whole` of them unless that is all. */
static char *put_digits(char *at, const struct decimal *decimal, int whole)
{
    at = put_text(at, decimal->digits, whole);
    if (whole == decimal->count)
        return at;
    *at++ = '.';
    return put_text(at, decimal->digits + whole, decimal->count - whole);
}

/* Redis uses an exponent for a whole number that needs more than 7 zeros of padding, and for a
 * fraction of more than 6 places whose exponent is beyond 3 either way. */
static char *put_decimal(char *at, const struct decimal *decimal)
{
    int whole = decimal->exponent + 1;
    int places = decimal->count - whole;
    if (places < -7 || (places > 6 && abs(decimal->exponent) > 3)) {
        at = put_text(put_digits(at, decimal, 1), decimal->exponent < 0 ? "e-" : "e+", 2);
        return at + resp_print_integer(at, abs(decimal->exponent));
    }
    if (places <= 0)
        return put_zeros(put_digits(at, decimal, decimal->count), -places);
    if (whole > 0)
        return put_digits(at, decimal, whole);
    return put_digits(put_zeros(put_text(at, "0.", 2), -whole), decimal, decimal->count);
}

static inline bool is_whole(double magnitude)
{
    return magnitude <= 0x1p62 && (double)(int64_t)magnitude == magnitude;
}

/* Out of line, so that the usual scores do not pay for its frame. */
__attribute__((noinline)) static size_t print_any_double(char *out, double value)
{
    if (isnan(value))
        return (size_t)(put_text(out, "nan", 3) - out);
    char *at = out;
    if (signbit(value))
        *at++ = '-';
    if (isinf(value))
        return (size_t)(put_text(at, "inf", 3) - out);
    if (is_whole(fabs(value)))
        return (size_t)(put_whole(at, (uint64_t)fabs(value)) - out);
    struct decimal decimal = shortest_decimal(fabs(value));
    return (size_t)(put_decimal(at, &decimal) - out);
}

size_t resp_print_double(char *out, double value)
{
    if (signbit(value) || !is_whole(value))
        return print_any_double(out, value);
    return (size_t)(put_whole(out, (uint64_t)(int64_t)value) - out);
}
