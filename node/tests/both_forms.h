/* Runs a test with the node's sets packed and with them large, while the replica, which must end up
 * the same, has the other form. The test's state is a fake cluster with one client. */
#pragma once

#include "node/tests/fake_cluster.h"

#define SYNTAX "-ERR syntax error"

int with_packed_sets(void **state);
int with_large_sets(void **state);

#define IN_BOTH_FORMS(test)                                                                        \
    {#test " (packed)", test, with_packed_sets, fake_cluster_teardown, NULL},                      \
    {                                                                                              \
#test " (large)", test, with_large_sets, fake_cluster_teardown, NULL                       \
    }

struct fake_client *client_of(void **state);

/* Returns the reply, which lasts until the next command. */
__attribute__((format(printf, 2, 3))) char *ask(void **state, const char *format, ...);

#define EXPECT(reply, ...) (ask(state, __VA_ARGS__), assert_received(client_of(state), reply))
