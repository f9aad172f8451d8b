#include "node/clients/activity.h"

/* A script may make up any code, so the list is closed. */
static const char *const error_codes[ERROR_CODE_COUNT] = {
    "TRYAGAIN", "TIMEOUT",   "OOM",       "ERR",      "WRONGTYPE", "NOAUTH",
    "NOPERM",   "WRONGPASS", "EXECABORT", "NOSCRIPT", "OTHER",
};

const char *activity_error_code(size_t place)
{
    return error_codes[place];
}

void activity_note_error(struct activity *activity, struct slice reply)
{
    size_t place = 0;
    for (; place < ERROR_CODE_COUNT - 1; place++) {
        size_t size = strlen(error_codes[place]);
        if (reply.size > size + 1 && memcmp(reply.data + 1, error_codes[place], size) == 0 &&
            reply.data[size + 1] == ' ')
            break;
    }
    activity->errors[place]++;
}

static struct command_tally *tally_of(struct activity *activity, const struct command *command)
{
    size_t slot = (uintptr_t)command / 64 % TALLY_SLOTS;
    while (activity->tallies[slot].command != command && activity->tallies[slot].command != NULL)
        slot = (slot + 1) % TALLY_SLOTS;
    activity->tallies[slot].command = command;
    return &activity->tallies[slot];
}

void activity_note(struct activity *activity, const struct command *command, uint64_t time_ns,
                   bool failed)
{
    if (command->name == NULL)
        return; /* it takes the place of a command that was refused or queued */

    struct command_tally *tally = tally_of(activity, command);
    tally->calls++;
    tally->failures += failed;
    tally->time_ns += time_ns;
    histogram_add_time(&activity->run_times, time_ns);
}

struct command_tally activity_tally(const struct activity *activity, const struct command *command)
{
    struct command_tally sum = {.command = command};
    for (const struct command_tally *each = activity->tallies;
         each < activity->tallies + TALLY_SLOTS; each++) {
        if (each->calls == 0 || strcmp(command_public_name(each->command), command->name) != 0)
            continue;
        sum.calls += each->calls;
        sum.failures += each->failures;
        sum.time_ns += each->time_ns;
    }
    return sum;
}

void activity_reset_totals(struct activity *activity)
{
    memset(activity->tallies, 0, sizeof activity->tallies);
    memset(activity->errors, 0, sizeof activity->errors);
}
