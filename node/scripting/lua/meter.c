#include "node/scripting/lua/meter.h"

enum {
    BLOCK_STEPS = 4 /* which pay for collecting it too */
};

_Thread_local struct meter *running_meter;

_Noreturn void meter_stop(enum stop stop)
{
    running_meter->stop = stop;
    longjmp(running_meter->exit, 1);
}

void *meter_allocate(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused;
    void *resized = arena_resize(running_meter->arena, block, old_size, size);
    if (size == 0)
        return NULL;
    if (resized == NULL)
        meter_stop(STOP_MEMORY);
    meter_charge(BLOCK_STEPS + size / BYTES_COPIED);
    return resized;
}
