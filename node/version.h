#pragma once

#define RANKD_VERSION "0.2.0"

/* The Redis whose replies rankd gives. Clients choose their features by this number. */
#define REDIS_VERSION "8.8.0"
