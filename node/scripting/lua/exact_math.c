/* The last bit of libm's results depends on its version and even on the processor. MPFR rounds
 * correctly, so there is only one answer, and the interpreter gets that. */
#include <float.h>
#include <math.h>
#include <mpfr.h>

#include "node/scripting/lua/internals.h"
#include "node/scripting/lua/meter.h"

enum {
    FUNCTION_STEPS = 1000,
    WHOLE_POWER_STEPS = 100,
    MAX_WHOLE_POWER = 64,
};

static double of_one(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), double argument)
{
    meter_charge(FUNCTION_STEPS);
    MPFR_DECL_INIT(x, DBL_MANT_DIG);
    mpfr_set_d(x, argument, MPFR_RNDN);
    function(x, x, MPFR_RNDN);
    return mpfr_get_d(x, MPFR_RNDN);
}

static double of_two(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t), double first,
                     double second)
{
    MPFR_DECL_INIT(x, DBL_MANT_DIG);
    MPFR_DECL_INIT(y, DBL_MANT_DIG);
    mpfr_set_d(x, first, MPFR_RNDN);
    mpfr_set_d(y, second, MPFR_RNDN);
    function(x, x, y, MPFR_RNDN);
    return mpfr_get_d(x, MPFR_RNDN);
}

INTERCEPT(pow, double exact_pow(double base, double power))
{
    bool is_quick = fabs(power) <= MAX_WHOLE_POWER && power == floor(power);
    meter_charge(is_quick ? WHOLE_POWER_STEPS : FUNCTION_STEPS);
    return of_two(mpfr_pow, base, power);
}

INTERCEPT(atan2, double exact_atan2(double y, double x))
{
    meter_charge(FUNCTION_STEPS);
    return of_two(mpfr_atan2, y, x);
}

#define EXACT(name)                                                                                \
    INTERCEPT(name, double exact_##name(double x))                                                 \
    {                                                                                              \
        return of_one(mpfr_##name, x);                                                             \
    }

EXACT(acos)
EXACT(asin)
EXACT(atan)
EXACT(cos)
EXACT(cosh)
EXACT(exp)
EXACT(log)
EXACT(log10)
EXACT(sin)
EXACT(sinh)
EXACT(tan)
EXACT(tanh)
