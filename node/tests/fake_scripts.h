/* Scripts on a fake cluster. */
#pragma once

#include "node/tests/fake_cluster.h"

/* Sends the command, the source, and then `rest`, which is words with spaces between them. */
void fake_send_script(struct fake_client *client, const char *command, const char *source,
                      const char *rest);

/* Runs it with EVAL and no keys, and checks that the replica agrees afterwards. */
void fake_eval(struct fake_cluster *cluster, struct fake_client *client, const char *source);

/* The same, and checks the reply as assert_received() does. */
void assert_eval(struct fake_cluster *cluster, struct fake_client *client, const char *source,
                 const char *expected);

/* Checks that what has been received holds this text, and forgets it. */
void assert_received_part(struct fake_client *client, const char *part);
