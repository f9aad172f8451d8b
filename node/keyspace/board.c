#include "node/keyspace/board.h"

enum {
    WORD_COUNT = sizeof(struct board_extras) / sizeof(int64_t)
};

bool board_settings_are_equal(struct board first, struct board second)
{
    return (board_code(first) | BOARD_HAS_EXTRAS) == (board_code(second) | BOARD_HAS_EXTRAS) &&
           memcmp(board_extras(first), board_extras(second), offsetof(struct board_extras, id)) ==
               0;
}

void pack_board(struct buffer *out, struct board board)
{
    pack_varint(out, board_code(board));
    if (board.extras == NULL)
        return;
    uint64_t words[WORD_COUNT];
    memcpy(words, board.extras, sizeof words);
    for (size_t i = 0; i < WORD_COUNT; i++)
        pack_varint(out, words[i]);
}

struct board unpack_board(struct unpacker *in, struct board_extras *extras)
{
    uint64_t code = unpack_varint(in), words[WORD_COUNT] = {0};
    struct board board = board_of_code((uint32_t)code, extras);
    for (size_t i = 0; (code & BOARD_HAS_EXTRAS) != 0 && i < WORD_COUNT; i++)
        words[i] = unpack_varint(in);
    memcpy(extras, words, sizeof words);
    in->failed |= code > UINT32_MAX || board.cap > ZSET_MAX_SIZE ||
                  (!board.created && (code & ~BOARD_HAS_EXTRAS) != 0) ||
                  (uint64_t)extras->field_count > BOARD_MAX_FIELDS;
    return board;
}
