/* From the flags to the list of founders. */
#include <setjmp.h>

#include "replication/runtime/founders.h"

#include <cmocka.h>

static void an_address_that_nobody_can_dial_is_refused(void **state)
{
    (void)state;
    const struct {
        const char *list;
        struct raft_node_options options;
    } cases[] = {
        {"a=0.0.0.0:8001,b=10.0.0.2:8001", {.name = "a"}},
        {"a=[::1]:8001,b=[::]:8002", {.name = "a"}},
        {NULL,
         {.name = "a", .contact = "10.0.0.2:8001", .placement.peer_advertise = "0.0.0.0:8001"}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct membership founders;
        struct error error;
        assert_false(founders_from_options(cases[i].list, &cases[i].options, &founders, &error));
        assert_non_null(strstr(error.text, "which other nodes cannot dial"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_that_nobody_can_dial_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
