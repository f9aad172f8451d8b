#include "proto/resp/parser.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/resp/writer.h"
#include "proto/tests/checks.h"
#include "proto/tests/transcript.h"

static const struct resp_limits ROOMY = {1 << 30, 1 << 30, 1 << 30, 1 << 30};
static const struct resp_limits TIGHT = {
    .argument_bytes = 12, .argument_count = 4, .command_bytes = 50, .inline_bytes = 24};

static void check_every_split(struct slice stream, const struct resp_limits *limits,
                              struct slice expected)
{
    static const size_t LARGEST_PIECES[] = {0, 1, 3, 7, 40};
    struct random random = {stream.size};
    for (size_t i = 0; i < COUNT_OF(LARGEST_PIECES); i++) {
        struct buffer transcript = transcribe(stream, limits, LARGEST_PIECES[i], &random);
        assert_slices_equal(buffer_slice(&transcript), expected);
        buffer_release(&transcript);
    }
}

#define CHECK(stream, expected) check_every_split(BYTES(stream), &TIGHT, BYTES(expected))
#define CHECK_REFUSED(stream, reason) CHECK(stream, "Protocol error: " reason)

static void arrays_carry_any_bytes(void **state)
{
    (void)state;
    CHECK("*1\r\n$4\r\nPING\r\n", "[PING];");
    CHECK("*3\r\n$0\r\n\r\n$4\r\n\r\n\0*\r\n$10\r\n0123456789\r\n", "[][\r\n\0*][0123456789];");
    CHECK("*1\r\n$1\r\na\r\nb c\r\n*1\r\n$1\r\nd\r\n*1\r\n$1\r\ne", "[a];[b][c];[d];");
}

static void empty_commands_have_no_arguments(void **state)
{
    (void)state;
    CHECK("*0\r\n*-1\r\n*-50\r\n\r\n\n \t\r\nPING\n", ";;;;;;[PING];");
}

static void inline_commands_are_split_and_unquoted(void **state)
{
    (void)state;
    CHECK("  a \t b\rc\r\n", "[a][b][c];");
    CHECK("\va\fb \"c\"\v\n", "[a\fb][c];");
    CHECK("\"\" '' a\"b c\" d'e f'\n", "[][][ab c][de f];");
    CHECK("\"\\n\\r\\t\\b\\a\\q\\\"\\\\\"\n", "[\n\r\t\b\aq\"\\];");
    CHECK("\"\\x4a\\x4g\\X41\\x00\\xFF\"\n", "[Jx4gX41\0\xff];");
    CHECK("'a\\'b\\n\\\\c' a\\n\n", "[a'b\\n\\\\c][a\\n];");
    CHECK("a\0b\n", "[a\0b];");
}

static void unbalanced_quotes_are_refused(void **state)
{
    (void)state;
    static const char *const LINES[] = {"\"a\n",   "'a\r\n",    "\"a\"b\n", "'a'b\n",
                                        "\"a\\\n", "'a\\'\r\n", "\"\\x4\n"};
    for (size_t i = 0; i < COUNT_OF(LINES); i++)
        check_every_split(slice_of(LINES[i]), &TIGHT,
                          BYTES("Protocol error: unbalanced quotes in request"));
}

static void malformed_arrays_are_refused(void **state)
{
    (void)state;
    static const char *const LENGTHS[] = {"",   "x",  "01", "00",  "+1",
                                          "-0", " 1", "1 ", "1\r", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(LENGTHS); i++) {
        struct buffer stream = {0};
        buffer_printf(&stream, "*1\r\n$%s\r\na\r\n", LENGTHS[i]);
        check_every_split(buffer_slice(&stream), &ROOMY,
                          BYTES("Protocol error: invalid bulk length"));
        stream.size = 0;
        buffer_printf(&stream, "*%s\r\n$1\r\na\r\n", LENGTHS[i]);
        check_every_split(buffer_slice(&stream), &ROOMY,
                          BYTES("Protocol error: invalid multibulk length"));
        buffer_release(&stream);
    }
    CHECK_REFUSED("*1\r\n$-1\r\n", "invalid bulk length");
    CHECK_REFUSED("*1\r\n+OK\r\n", "expected '$', got '+'");
    CHECK_REFUSED("*1\r\n\0", "expected '$', got ' '");
    CHECK_REFUSED("*1\r\n$3\r\nPING\r\n", "expected CRLF after bulk data");
}

static void each_limit_is_reached_but_not_passed(void **state)
{
    (void)state;
    CHECK("*1\r\n$12\r\n123456789012\r\n", "[123456789012];");
    CHECK_REFUSED("*1\r\n$13\r\n", "invalid bulk length (the limit is 12 bytes)");
    CHECK_REFUSED("*1\r\n$9223372036854775807\r\n", "invalid bulk length (the limit is 12 bytes)");
    CHECK("*4\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n", "[][][][];");
    CHECK_REFUSED("*5\r\n", "invalid multibulk length");
    CHECK("*3\r\n$12\r\n123456789012\r\n$12\r\n123456789012\r\n$2\r\n12\r\n",
          "[123456789012][123456789012][12];");
    CHECK_REFUSED("*3\r\n$12\r\n123456789012\r\n$12\r\n123456789012\r\n$3\r\n",
                  "too big multibulk request (the limit is 50 bytes)");
    CHECK("123456789012 12345 12 1\n", "[123456789012][12345][12][1];");
    CHECK_REFUSED("123456789012 12345 12 12\n", "too big inline request");
    CHECK_REFUSED("1234567890123\n", "too big inline request");
    CHECK_REFUSED("a b c d e\n", "too big inline request");
    CHECK_REFUSED("*111111111111111111111111", "too big mbulk count string");
    CHECK_REFUSED("*1\r\n$111111111111111111111111", "too big bulk count string");
}

static void add_random_command(struct buffer *stream, struct buffer *transcript,
                               struct random *random)
{
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = "\r\n*$0 \"'\\a\0\xff"[random_below(random, 12)];
    struct slice argv[20] = {0};
    size_t argc = random_below(random, COUNT_OF(argv));
    for (size_t i = 0; i < argc; i++)
        argv[i] = (struct slice){bytes + i, random_below(random, i % 4 == 3 ? 200 : 12)};
    describe_command(transcript, argv, argc);

    if (random_below(random, 4) > 0) {
        resp_write_array(stream, argc);
        for (size_t i = 0; i < argc; i++)
            resp_write_bulk(stream, argv[i]);
        return;
    }
    for (size_t i = 0; i < argc; i++) {
        buffer_append(stream, "\"", 1);
        for (size_t j = 0; j < argv[i].size; j++)
            buffer_printf(stream, "\\x%02x", (unsigned char)argv[i].data[j]);
        buffer_append(stream, "\" ", 2);
    }
    buffer_append(stream, "\r\n", 2);
}

static void any_split_gives_the_commands_that_were_sent(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = {seed};
        struct buffer stream = {0};
        struct buffer transcript = {0};
        for (int i = 0; i < 5; i++)
            add_random_command(&stream, &transcript, &random);
        check_every_split(buffer_slice(&stream), &ROOMY, buffer_slice(&transcript));
        buffer_release(&stream);
        buffer_release(&transcript);
    }
}

static void damaged_input_gives_the_same_result_in_any_split(void **state)
{
    (void)state;
    static const char DAMAGE[] = "\r\n*$-019 \"'\\x";
    struct random random = {1};
    for (int round = 0; round < 3000; round++) {
        char bytes[] =
            "*2\r\n$4\r\nECHO\r\n$10\r\n0123456789\r\n\"a\\x41\" 'b'\r\n*1\r\n$0\r\n\r\n";
        struct slice stream = {bytes, sizeof bytes - 1};
        for (int i = 0; i < 2; i++)
            bytes[random_below(&random, stream.size)] =
                DAMAGE[random_below(&random, sizeof DAMAGE)];
        struct buffer whole = transcribe(stream, &TIGHT, 0, &random);
        check_every_split(stream, &TIGHT, buffer_slice(&whole));
        buffer_release(&whole);
    }
}

static void several_commands_are_live_at_once(void **state)
{
    (void)state;
    struct slice input = BYTES("'a' b\n*1\r\n$1\r\nc\r\n\"d\"\n");
    const char *c_in_input = strchr(input.data, 'c');
    struct resp_parser parser = {0};
    struct resp_command commands[3] = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_int_equal(resp_parse(&parser, &TIGHT, input, &commands[i], &error), RESP_COMPLETE);
        input = (struct slice){input.data + commands[i].size, input.size - commands[i].size};
    }
    assert_ptr_equal(commands[1].argv[0].data, c_in_input);
    struct buffer transcript = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        describe_command(&transcript, commands[i].argv, commands[i].argc);
        resp_command_release(&commands[i]);
    }
    assert_slices_equal(buffer_slice(&transcript), BYTES("[a][b];[c];[d];"));
    buffer_release(&transcript);
}

static void announced_lengths_allocate_nothing(void **state)
{
    (void)state;
    struct resp_parser parser = {0};
    struct resp_command command = {0};
    struct error error;
    struct slice input = BYTES("*1000000000\r\n$1000000000\r\nabc");
    assert_int_equal(resp_parse(&parser, &ROOMY, input, &command, &error), RESP_INCOMPLETE);
    assert_int_equal(command.argv_capacity + command.unquoted.capacity, 0);
}

/* Feeds `head` and then endless `unit`s a byte at a time, and takes away the right to read each
 * page but the first once the input is a page past it. */
static void check_old_pages_stay_unread(const char *head, const char *unit)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t total = 8 * page;
    char *memory = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    size_t head_size = (size_t)(stpcpy(memory, head) - memory);
    for (size_t i = head_size; i < total; i++)
        memory[i] = unit[(i - head_size) % strlen(unit)];

    struct resp_parser parser = {0};
    struct resp_command command = {0};
    struct error error;
    for (size_t size = 0; size <= total; size++) {
        if (size % page == 0 && size >= 3 * page)
            assert_int_equal(mprotect(memory + size - 2 * page, page, PROT_NONE), 0);
        struct slice input = {memory, size};
        assert_int_equal(resp_parse(&parser, &ROOMY, input, &command, &error), RESP_INCOMPLETE);
    }
    resp_command_release(&command);
    munmap(memory, total);
}

static void an_unfinished_command_is_not_read_again(void **state)
{
    (void)state;
    check_old_pages_stay_unread("*1000000\r\n", "$1\r\na\r\n");
    check_old_pages_stay_unread("*1\r\n$1000000\r\n", "a");
    check_old_pages_stay_unread("*1\r\n$", "1");
    check_old_pages_stay_unread("*", "1");
    check_old_pages_stay_unread("ECHO", " a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_carry_any_bytes),
        cmocka_unit_test(empty_commands_have_no_arguments),
        cmocka_unit_test(inline_commands_are_split_and_unquoted),
        cmocka_unit_test(unbalanced_quotes_are_refused),
        cmocka_unit_test(malformed_arrays_are_refused),
        cmocka_unit_test(each_limit_is_reached_but_not_passed),
        cmocka_unit_test(any_split_gives_the_commands_that_were_sent),
        cmocka_unit_test(damaged_input_gives_the_same_result_in_any_split),
        cmocka_unit_test(several_commands_are_live_at_once),
        cmocka_unit_test(announced_lengths_allocate_nothing),
        cmocka_unit_test(an_unfinished_command_is_not_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
