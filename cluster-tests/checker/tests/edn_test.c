#include "cluster-tests/checker/edn_reader.h"
#include "proto/base/memory.h"
#include "proto/tests/checks.h"

/* Each record as "line:value", and then any error. */
static void expect_records(struct slice text, const char *expected)
{
    struct budget budget = {.deadline_s = budget_now_s() + 60, .limit_bytes = SIZE_MAX};
    struct edn_store store = edn_store_make(&budget);
    struct error error = {0};
    struct edn_reader reader = edn_reader_make(&store, text, &error);
    struct buffer seen = {0};
    const struct edn *record = NULL;
    size_t line = 0;
    while (edn_read_record(&reader, &record, &line) && record != NULL)
        buffer_printf(&seen, "%s%zu:%s", seen.size > 0 ? " " : "", line, edn_show(record).text);
    buffer_printf(&seen, "%s", error.text);
    assert_string_equal(seen.data, expected);
    buffer_release(&seen);
    edn_reader_release(&reader);
    edn_store_release(&store);
}

static void expect_each(const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_records(slice_of(cases[i][0]), cases[i][1]);
}

static void every_kind_of_value_is_read(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"nil true false", "1:nil 1:true 1:false"},
        {"0 -7 +7 7N 0x1f", "1:0 1:-7 1:7 1:7 1:31"},
        {"-9223372036854775808 9223372036854775808N",
         "1:-9223372036854775808 1:9223372036854775808"},
        {"1.5 -2e3 1.25M 3M 1/3", "1:1.5 1:-2000.0 1:1.25 1:3.0 1:1/3"},
        {"##Inf ##-Inf ##NaN", "1:##Inf 1:##-Inf 1:##NaN"},
        {":a :a.b/c - / a#b' <=", "1::a 1::a.b/c 1:- 1:/ 1:a#b' 1:<="},
        {"\"a;\\\"\\\\\\n\" \"\"", "1:\"a;\\\"\\\\\\x0a\" 1:\"\""},
        {"\"\\u00e9\\ud83d\\ude00\"", "1:\"\\xc3\\xa9\\xf0\\x9f\\x98\\x80\""},
        {"\\a \\] \\newline \\u0041 \\\xc3\xa9", "1:\\a 1:\\] 1:\\\\x0a 1:\\A 1:\\\\xc3\\xa9"},
        {"{:a [1 (2 #{3})] :b {}}", "1:{:a [1 [2 #{3}]] :b {}}"},
        {"#inst \"2020\" #a.B{:c 1}", "1:#inst \"2020\" 1:#a.B {:c 1}"},
        {"#_ 1 #_ #_ 2 [3] {:a #_4 5 #_6}", "1:{:a 5}"},
    };
    expect_each(CASES, COUNT_OF(CASES));
}

static void records_keep_their_lines_however_the_file_was_saved(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"", ""},
        {"\xef\xbb\xbf{}\r\n\r\n{}\r\n", "1:{} 3:{}"},
        {"{}\r; {\r{}", "1:{} 3:{}"},
        {"[{},\n {}]\n", "1:{} 2:{}"},
        {"; note\n(\"a\nb\"\n{}) ; end", "2:\"a\\x0ab\" 4:{}"},
    };
    expect_each(CASES, COUNT_OF(CASES));
}

static void errors_name_the_line_and_the_cause(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"\n{:a 1\n\n", "line 2: the file ends before the closing }"},
        {"[\n", "line 2: the file ends before the closing ]"},
        {"\n\"a\\", "line 2: the file ends before the closing \""},
        {"{:a\n1]", "line 2: unexpected ]"},
        {"{:a}", "line 1: a map has a key with no value"},
        {"{:a 1 :a 2}", "line 1: a map has :a twice"},
        {"#{{1 2 3 4} {3 4 1 2}}", "line 1: a set has {1 2 3 4} twice"},
        {"1.2.3", "line 1: bad number 1.2.3"},
        {"1/0", "line 1: bad ratio 1/0"},
        {"\"\\q\"", "line 1: bad escape in a string: \\q"},
        {"\\word", "line 1: unknown character \\word"},
        {"#1", "line 1: bad tag #1"},
        {"#_", "line 1: the file ends where a value should be"},
        {"\xff\xfe{", "line 1: the file is UTF-16; save it as UTF-8"},
    };
    expect_each(CASES, COUNT_OF(CASES));
    expect_records(BYTES("{\0}"), "line 1: unexpected \\x00");
}

static void deep_nesting_is_refused(void **state)
{
    (void)state;
    static const char *const OPENERS[] = {"[", "{", "#{", "#_", "#a "};
    for (size_t i = 0; i < COUNT_OF(OPENERS); i++) {
        struct buffer text = {0};
        for (int depth = 0; depth < 100000; depth++)
            buffer_append(&text, OPENERS[i], strlen(OPENERS[i]));
        expect_records(buffer_slice(&text), "line 1: values are nested more than 200 deep");
        buffer_release(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_is_read),
        cmocka_unit_test(records_keep_their_lines_however_the_file_was_saved),
        cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(deep_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
