/* A disk in memory that fails in every way that disk.h allows. The seed decides each outcome. It is
 * for one thread. */
#pragma once

#include "replication/io/disk.h"

struct sim_disk;

struct sim_disk *sim_disk_create(uint64_t seed);
struct disk *sim_disk_interface(struct sim_disk *sim);

/* All files must have been closed. */
void sim_disk_destroy(struct sim_disk *sim);

/* A new disk with the same files, all durable. */
struct sim_disk *sim_disk_copy(const struct sim_disk *original, uint64_t seed);

/* The process dies: what was unsynced stays readable, and unsynced. Files that were open can only
 * be closed. Cancels the two kinds of failure below. */
void sim_disk_crash(struct sim_disk *sim);

/* A crash that keeps some subset of the unsynced sectors, sizes and changes of names. */
void sim_disk_lose_power(struct sim_disk *sim);

/* Lets `count` more operations through, then fails all with EIO until a crash. If the first to fail
 * is a write, a part of it may be done. */
void sim_disk_fail_after(struct sim_disk *sim, uint64_t count);

/* Lets `count` more syncs of files through, then fails one with EIO. The sectors that it should
 * have saved read back, but do not reach the disk unless they are written again. */
void sim_disk_fail_sync_after(struct sim_disk *sim, uint64_t count);

/* Whether either kind of failure has struck since the last crash. */
bool sim_disk_has_failed(const struct sim_disk *sim);

/* Files cannot grow past this total: ENOSPC. At first it is UINT64_MAX. Like a quota, it does not
 * show in the free space. */
void sim_disk_set_capacity(struct sim_disk *sim, uint64_t bytes);

/* The same, but it shows. */
void sim_disk_set_size(struct sim_disk *sim, uint64_t bytes);

/* Counts removed files too while they are open. */
uint64_t sim_disk_bytes_used(const struct sim_disk *sim);

struct sim_disk_counts {
    uint64_t operations; /* of every kind but closing */
    uint64_t writes;
    uint64_t syncs; /* of files and of the directory */
};

struct sim_disk_counts sim_disk_counts(const struct sim_disk *sim);

/* The calls below go behind the back of the disk's user: they are not counted and cannot fail, and
 * damage is durable at once. The file must exist. Results are valid until the next change. */
size_t sim_disk_file_count(const struct sim_disk *sim);
const char *sim_disk_file_name(const struct sim_disk *sim, size_t position);
struct slice sim_disk_file_bytes(const struct sim_disk *sim, const char *name);

/* `bit` is below 8 times the file's size. */
void sim_disk_flip_bit(struct sim_disk *sim, const char *name, uint64_t bit);
void sim_disk_truncate(struct sim_disk *sim, const char *name, uint64_t size);
void sim_disk_delete(struct sim_disk *sim, const char *name);

/* What the disk's user has run into since the faults were last forgotten. A crash keeps this. */
struct sim_disk_faults {
    bool io_error;
    bool no_space;
};

struct sim_disk_faults sim_disk_faults_met(const struct sim_disk *sim);

/* Whether, under that name, it has read damaged bytes, has found a file that was cut too short or
 * without space, or has missed one that was deleted. */
bool sim_disk_has_shown_damage(const struct sim_disk *sim, const char *name);

void sim_disk_forget_faults(struct sim_disk *sim);
