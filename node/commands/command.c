#include "node/commands/command.h"

bool parse_integer(struct slice argument, int64_t *value, struct error *error)
{
    return resp_parse_integer(argument, value) ||
           error_set(error, 0, "ERR value is not an integer or out of range");
}

bool parse_score(struct slice argument, double *value, struct error *error)
{
    return resp_parse_double(argument, value) ||
           error_set(error, 0, "ERR value is not a valid float");
}

bool refuse_syntax(struct error *error)
{
    return error_set(error, 0, "ERR syntax error");
}

bool refuse_count(const struct command *command, struct error *error)
{
    return error_set(error, 0, "ERR wrong number of arguments for '%s' command", command->name);
}

int quoted_size(struct slice argument)
{
    return argument.size < QUOTE_MAX_SIZE ? (int)argument.size : QUOTE_MAX_SIZE;
}
