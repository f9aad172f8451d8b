/* Makes a keyspace of the records that walker.h saved. */
#pragma once

#include "node/keyspace/keyspace.h"
#include "proto/base/error.h"

struct records_loader;

/* Empties the keyspace, which must not be used until the load has finished. After a failure it
 * holds a part of the snapshot. */
struct records_loader *records_loader_create(struct keyspace *keyspace);
bool records_loader_add(struct records_loader *loader, struct slice record, struct error *error);

/* Checks that the records were complete, and that what was loaded has the digest that was saved. */
bool records_loader_finish(struct records_loader *loader, struct error *error);
void records_loader_destroy(struct records_loader *loader);
