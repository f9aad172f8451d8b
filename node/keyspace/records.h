/* The keyspace as the records of a snapshot. */
#pragma once

#include "node/keyspace/keyspace.h"
#include "proto/base/error.h"

typedef void record_consumer(void *argument, struct slice record);

/* Gives out records of about 64 KB, and changes nothing. It computes the digest afresh on the way,
 * and fails if that is not the one kept, which means that the data was damaged in memory. */
bool records_save(const struct keyspace *keyspace, record_consumer *consume, void *argument,
                  struct error *error);

struct records_loader;

/* Empties the keyspace, which must not be used until the load has finished. After a failure it
 * holds a part of the snapshot. */
struct records_loader *records_loader_create(struct keyspace *keyspace);
bool records_loader_add(struct records_loader *loader, struct slice record, struct error *error);

/* Checks that the records were complete, and that what was loaded has the digest that was saved. */
bool records_loader_finish(struct records_loader *loader, struct error *error);
void records_loader_destroy(struct records_loader *loader);
