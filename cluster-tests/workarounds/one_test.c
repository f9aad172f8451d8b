/* Makes a test program run only the test that ONE_TEST names. cmocka 1.1.5 has no such variable. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

__attribute__((constructor)) static void choose_test(void)
{
    cmocka_set_test_filter(getenv("ONE_TEST"));
}
