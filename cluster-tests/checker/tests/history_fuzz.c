/* Whatever the bytes, each model reaches a verdict, and reports it as printable text. */
#include <assert.h>
#include <ctype.h>

#include "cluster-tests/checker/tests/judge.h"
#include "proto/base/memory.h"

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const MODELS[] = {"cas-register", "sorted-set", "counter",
                                         "set",          "transfer",   "queue"};
    for (size_t i = 0; i < COUNT_OF(MODELS); i++) {
        struct judgement judgement =
            judge_within(MODELS[i], (struct slice){(const char *)data, size}, 1, 64);
        assert((judgement.verdict == VERDICT_INVALID) == (judgement.witness_count > 0));
        for (const char *at = judgement.text; *at != '\0'; at++)
            assert(isprint((unsigned char)*at) || *at == '\n');
    }
    return 0;
}
