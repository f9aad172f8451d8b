/* What CLIENT and HELLO share. */
#pragma once

#include "node/commands/command.h"

bool client_name_check(struct slice name, struct error *error);

/* An empty text removes the label. */
void client_label_set(char **label, struct slice text);
