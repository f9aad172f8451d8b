/* Reading and writing a long file from front to back. */
#pragma once

#include "replication/io/disk.h"

/* Reads ahead, so that small records cost no call each. */
struct file_reader {
    struct disk_file *file;
    uint64_t end; /* nothing past it is read; at first the file's size, and it may be lowered */
    struct buffer window;
    uint64_t window_offset;
};

bool file_reader_open(struct file_reader *reader, struct disk *disk, const char *name,
                      struct error *error);

/* Returns the bytes, valid until the next call, or NULL. Bytes past the end count as damage. */
const char *file_reader_view(struct file_reader *reader, uint64_t offset, size_t size,
                             struct error *error);

/* Says that the file is damaged at `offset`, and returns false. */
bool file_reader_reject(const struct file_reader *reader, uint64_t offset, const char *finding,
                        struct error *error);

void file_reader_close(struct file_reader *reader);

/* Syncs as it goes, so that no other file's sync waits behind a mountain of dirty pages. After a
 * failure it writes no more, so it is enough to check the finish. */
struct file_writer {
    struct disk_file *file; /* NULL unless it is open */
    uint64_t offset;
    bool ok;
    struct error error;
};

/* Replaces any file of that name. */
void file_writer_start(struct file_writer *writer, struct disk *disk, const char *name);
void file_writer_add(struct file_writer *writer, struct slice bytes);
bool file_writer_check(const struct file_writer *writer, struct error *error);

/* Syncs and closes the file. After a failure it is removed. */
bool file_writer_finish(struct file_writer *writer, struct error *error);

/* Closes and removes the file, if it is open. */
void file_writer_abandon(struct file_writer *writer);
