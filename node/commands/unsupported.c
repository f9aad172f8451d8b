/* Redis's commands that are out of scope, so that whoever sends one is told why it fails. They are
 * refused as unknown commands are: COMMAND does not list them, and they abort a transaction. */
#include "node/commands/command.h"

/* clang-format off */
#define LACKING(word, what) \
    {.name = (word), .summary = "'" word "' is out of scope: rankd is a store of sorted sets and " \
                                "hashes, with no " what}

#define STRINGS(word) LACKING(word, "strings")
#define LISTS(word) LACKING(word, "lists")
#define SETS(word) LACKING(word, "plain sets")
#define STREAMS(word) LACKING(word, "streams")
#define BITMAPS(word) LACKING(word, "bitmaps")
#define HYPERLOGLOG(word) LACKING(word, "HyperLogLogs")
#define GEO(word) LACKING(word, "geospatial indexes")
#define ARRAYS(word) LACKING(word, "arrays")
#define VECTORS(word) LACKING(word, "vector sets")
#define FIELD_EXPIRY(word) LACKING(word, "expiry of hash fields")
#define PUBSUB(word) LACKING(word, "channels but Sentinel's")
#define FUNCTIONS(word) LACKING(word, "functions or modules")
#define REPLICAS(word) LACKING(word, "Redis replication")

/* Clients that probe for Redis Cluster look for these words. */
#define CLUSTER(word) {.name = (word), .summary = "This instance has cluster support disabled"}

const struct command unsupported_commands[] = {
    STRINGS("append"), STRINGS("decr"), STRINGS("decrby"), STRINGS("delex"), STRINGS("digest"),
    STRINGS("get"), STRINGS("getdel"), STRINGS("getex"), STRINGS("getrange"), STRINGS("getset"),
    STRINGS("incr"), STRINGS("incrby"), STRINGS("incrbyfloat"), STRINGS("increx"), STRINGS("lcs"),
    STRINGS("mget"), STRINGS("mset"), STRINGS("msetex"), STRINGS("msetnx"), STRINGS("psetex"),
    STRINGS("set"), STRINGS("setex"), STRINGS("setnx"), STRINGS("setrange"), STRINGS("strlen"),
    STRINGS("substr"),

    LISTS("blmove"), LISTS("blmpop"), LISTS("blpop"), LISTS("brpop"), LISTS("brpoplpush"),
    LISTS("lindex"), LISTS("linsert"), LISTS("llen"), LISTS("lmove"), LISTS("lmpop"), LISTS("lpop"),
    LISTS("lpos"), LISTS("lpush"), LISTS("lpushx"), LISTS("lrange"), LISTS("lrem"), LISTS("lset"),
    LISTS("ltrim"), LISTS("rpop"), LISTS("rpoplpush"), LISTS("rpush"), LISTS("rpushx"),

    SETS("sadd"), SETS("scard"), SETS("sdiff"), SETS("sdiffstore"), SETS("sinter"),
    SETS("sintercard"), SETS("sinterstore"), SETS("sismember"), SETS("smembers"),
    SETS("smismember"), SETS("smove"), SETS("spop"), SETS("srandmember"), SETS("srem"),
    SETS("sscan"), SETS("sunion"), SETS("sunionstore"),

    STREAMS("xack"), STREAMS("xackdel"), STREAMS("xadd"), STREAMS("xautoclaim"), STREAMS("xcfgset"),
    STREAMS("xclaim"), STREAMS("xdel"), STREAMS("xdelex"), STREAMS("xgroup"),
    STREAMS("xidmprecord"), STREAMS("xinfo"), STREAMS("xlen"), STREAMS("xnack"),
    STREAMS("xpending"), STREAMS("xrange"), STREAMS("xread"), STREAMS("xreadgroup"),
    STREAMS("xrevrange"), STREAMS("xsetid"), STREAMS("xtrim"),

    BITMAPS("bitcount"), BITMAPS("bitfield"), BITMAPS("bitfield_ro"), BITMAPS("bitop"),
    BITMAPS("bitpos"), BITMAPS("getbit"), BITMAPS("setbit"),

    HYPERLOGLOG("pfadd"), HYPERLOGLOG("pfcount"), HYPERLOGLOG("pfmerge"),

    GEO("geoadd"), GEO("geodist"), GEO("geohash"), GEO("geopos"), GEO("georadius"),
    GEO("georadius_ro"), GEO("georadiusbymember"), GEO("georadiusbymember_ro"), GEO("geosearch"),
    GEO("geosearchstore"),

    ARRAYS("arcount"), ARRAYS("ardel"), ARRAYS("ardelrange"), ARRAYS("arget"), ARRAYS("argetrange"),
    ARRAYS("argrep"), ARRAYS("arinfo"), ARRAYS("arinsert"), ARRAYS("arlastitems"), ARRAYS("arlen"),
    ARRAYS("armget"), ARRAYS("armset"), ARRAYS("arnext"), ARRAYS("arop"), ARRAYS("arring"),
    ARRAYS("arscan"), ARRAYS("arseek"), ARRAYS("arset"),

    VECTORS("vadd"), VECTORS("vcard"), VECTORS("vdim"), VECTORS("vemb"), VECTORS("vgetattr"),
    VECTORS("vinfo"), VECTORS("vismember"), VECTORS("vlinks"), VECTORS("vrandmember"),
    VECTORS("vrange"), VECTORS("vrem"), VECTORS("vsetattr"), VECTORS("vsim"),

    FIELD_EXPIRY("hexpire"), FIELD_EXPIRY("hexpireat"), FIELD_EXPIRY("hexpiretime"),
    FIELD_EXPIRY("hgetex"), FIELD_EXPIRY("hpersist"), FIELD_EXPIRY("hpexpire"),
    FIELD_EXPIRY("hpexpireat"), FIELD_EXPIRY("hpexpiretime"), FIELD_EXPIRY("hpttl"),
    FIELD_EXPIRY("hsetex"), FIELD_EXPIRY("httl"),

    PUBSUB("publish"), PUBSUB("pubsub"), PUBSUB("spublish"), PUBSUB("ssubscribe"),
    PUBSUB("sunsubscribe"),

    FUNCTIONS("fcall"), FUNCTIONS("fcall_ro"), FUNCTIONS("function"), FUNCTIONS("module"),

    REPLICAS("failover"), REPLICAS("psync"), REPLICAS("replconf"), REPLICAS("replicaof"),
    REPLICAS("slaveof"), REPLICAS("sync"),

    CLUSTER("asking"), CLUSTER("cluster"), CLUSTER("readonly"), CLUSTER("readwrite"),

    {0},
};
/* clang-format on */
