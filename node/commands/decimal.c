#include "node/commands/decimal.h"

#include <ctype.h>
#include <mpfr.h>

#include "proto/resp/number.h"

enum {
    /* Of an x87 long double. An exponent is MPFR's, for a mantissa from 0.5 up to 1. */
    PRECISION = 64,
    MAX_EXPONENT = 16384,
    MIN_EXPONENT = -16445,

    DECIMALS = 17,
    WORD_DIGITS = 19, /* fit in an unsigned long */
    STEPS_PER_SUM = 400,
    STEPS_PER_DIGIT = 8,
};

static const unsigned long SCALE = 100000000000000000; /* 10 to the power of DECIMALS */

static bool overflows(mpfr_srcptr number)
{
    return mpfr_regular_p(number) && mpfr_get_exp(number) > MAX_EXPONENT;
}

/* Digits with at most one point, as nearly all are. If they and the power of ten are exact, one
 * division rounds correctly, and takes a fraction of the time of mpfr_strtofr(). */
static bool parse_plain(struct slice text, mpfr_ptr number)
{
    const char *start = text.data + (text.data[0] == '-'), *end = text.data + text.size;
    uint64_t whole = 0, fraction = 0, scale = 1;
    const char *point = resp_take_digits(start, end, &whole);
    if (point == start || point - start > WORD_DIGITS || end - point > WORD_DIGITS + 1 ||
        (point < end && (*point != '.' || resp_take_digits(point + 1, end, &fraction) < end)))
        return false;
    for (ptrdiff_t decimals = end - point - 1; decimals > 0; decimals--)
        scale *= 10;
    MPFR_DECL_INIT(digits, 2 * (mpfr_prec_t)PRECISION);
    unsigned __int128 exact = (unsigned __int128)whole * scale + fraction;
    mpfr_set_ui_2exp(digits, (unsigned long)(exact >> 64), 64, MPFR_RNDN);
    mpfr_add_ui(digits, digits, (unsigned long)exact, MPFR_RNDN);
    mpfr_div_ui(number, digits, scale, MPFR_RNDN);
    mpfr_setsign(number, number, start > text.data, MPFR_RNDN);
    return true;
}

/* Takes what strtold() takes in full and in range, but for NaN and leading space. */
static bool parse(struct slice text, mpfr_ptr number)
{
    if (text.size == 0 || text.size >= DECIMAL_ROOM || isspace((unsigned char)text.data[0]) ||
        memchr(text.data, '@', text.size) != NULL) /* MPFR's own mark for an exponent */
        return false;
    if (parse_plain(text, number))
        return true;
    char terminated[DECIMAL_ROOM], *end;
    memcpy(terminated, text.data, text.size);
    terminated[text.size] = '\0';
    int base = strpbrk(terminated, "xX") != NULL ? 16 : 10;
    bool is_rounded = mpfr_strtofr(number, terminated, &end, base, MPFR_RNDN) != 0;
    if (end != terminated + text.size || mpfr_nan_p(number))
        return false;
    return mpfr_regular_p(number) ? !overflows(number) && mpfr_get_exp(number) >= MIN_EXPONENT
                                  : !is_rounded;
}

/* As "%.17Lf" does, without zeros at the end. */
static struct slice print(mpfr_srcptr number, char room[DECIMAL_ROOM])
{
    MPFR_DECL_INIT(scaled, 2 * (mpfr_prec_t)PRECISION); /* so the product is exact */
    mpfr_mul_ui(scaled, number, SCALE, MPFR_RNDN);
    mpz_t whole;
    mpz_init(whole);
    mpfr_get_z(whole, scaled, MPFR_RNDN);
    bool is_negative = mpz_sgn(whole) < 0;
    mpz_abs(whole, whole);
    char *digits = room + DECIMALS + 3; /* after room for a sign, a point and zeros */
    memset(room, '0', (size_t)(digits - room));
    char *end = digits + strlen(mpz_get_str(digits, 10, whole));
    mpz_clear(whole);

    char *point = end - DECIMALS - 1, *start = (digits < point ? digits : point) - 1;
    memmove(start, start + 1, (size_t)(point - start));
    *point = '.';
    while (end[-1] == '0')
        end--;
    end -= end[-1] == '.';
    if (is_negative)
        *--start = '-';
    return (struct slice){start, (size_t)(end - start)};
}

enum decimal_outcome decimal_check(struct slice increment)
{
    MPFR_DECL_INIT(number, PRECISION);
    if (!parse(increment, number))
        return DECIMAL_BAD_INCREMENT;
    return mpfr_inf_p(number) ? DECIMAL_NOT_FINITE : DECIMAL_OK;
}

enum decimal_outcome decimal_add(struct keyspace *keyspace, struct slice value,
                                 struct slice increment, char room[DECIMAL_ROOM], struct slice *sum)
{
    MPFR_DECL_INIT(number, PRECISION);
    MPFR_DECL_INIT(added, PRECISION);
    size_t digits = (value.size < DECIMAL_ROOM ? value.size : 0) +
                    (increment.size < DECIMAL_ROOM ? increment.size : 0);
    keyspace_spend(keyspace, STEPS_PER_SUM + digits * STEPS_PER_DIGIT);
    if (!parse(value, number))
        return DECIMAL_BAD_VALUE;
    if (!parse(increment, added))
        return DECIMAL_BAD_INCREMENT;
    mpfr_add(number, number, added, MPFR_RNDN);
    if (!mpfr_number_p(number) || overflows(number))
        return DECIMAL_NOT_FINITE;
    *sum = print(number, room);
    keyspace_spend(keyspace, sum->size * STEPS_PER_DIGIT);
    return DECIMAL_OK;
}
