#include "node/cli/settings.h"

#include "proto/base/memory.h"
#include "proto/tests/checks.h"

static void flags_take_units_in_either_spelling_and_the_rest_keep_defaults(void **state)
{
    (void)state;
    char *arguments[] = {"--request-timeout", "2s", "--segment-size=64KB", "--cluster=a=h:1", NULL};
    struct settings settings;
    struct error error;
    assert_true(settings_parse(&settings, SUBCOMMAND_SERVE, arguments, &error));
    assert_int_equal(settings.request_timeout_ms, 2000);
    assert_int_equal(settings.segment_size, 65536);
    assert_string_equal(settings.cluster, "a=h:1");
    assert_int_equal(settings.snapshot_log_size, 64 << 20);
    assert_string_equal(settings.listen, "127.0.0.1:6379");
    assert_null(settings.name);
}

static void a_bad_flag_is_named_in_its_error(void **state)
{
    (void)state;
    static const struct {
        char *arguments[3];
        const char *error;
    } cases[] = {
        {{"--nodes=3"}, "unknown flag '--nodes'"},
        {{"--"}, "unknown flag '--'"},
        {{"extra"}, "unknown argument 'extra'"},
        {{"--dir"}, "--dir needs a value"},
        {{"--dir="}, "--dir needs a value"},
        {{"--dir", "--name=a"}, "--dir needs a value"},
        {{"--listen", "6379"}, "--listen: '6379' is not HOST:PORT"},
        {{"--request-timeout", "1500"}, "--request-timeout: '1500' is not a time"},
        {{"--request-timeout", "0ms"}, "from 10ms to 1h"},
        {{"--segment-size", "-8mb"}, "--segment-size: '-8mb' is not a size"},
        {{"--segment-size", "17179869185gb"}, "is not a size"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings;
        struct error error;
        assert_false(settings_parse(&settings, SUBCOMMAND_SERVE, cases[i].arguments, &error));
        if (strstr(error.text, cases[i].error) == NULL)
            fail_msg("got <%s>, expected <%s>", error.text, cases[i].error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_take_units_in_either_spelling_and_the_rest_keep_defaults),
        cmocka_unit_test(a_bad_flag_is_named_in_its_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
