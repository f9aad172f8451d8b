/* What the build runs, so that a sandbox with the wrong fingerprint is never linked into rankd. */
#include <stdio.h>
#include <stdlib.h>

#include "node/scripting/lua/fingerprint.h"

int main(void)
{
    struct error error;
    if (fingerprint_check(&error))
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "%s\n", error.text);
    return EXIT_FAILURE;
}
