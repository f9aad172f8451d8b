/* A temporary directory on the real disk, under $TMPDIR or /tmp. */
#pragma once

char *scratch_create(void);

/* Removes it with all that it holds, and frees the path. */
void scratch_remove(char *path);
