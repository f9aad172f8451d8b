/* Between protobuf-c's types and slices and buffers. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/base/buffer.h"

static inline ProtobufCBinaryData protobuf_bytes(struct slice bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline struct slice protobuf_slice(ProtobufCBinaryData bytes)
{
    return (struct slice){(const char *)bytes.data, bytes.len};
}

static inline void protobuf_append(struct buffer *out, const ProtobufCMessage *message)
{
    char *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    out->size += protobuf_c_message_pack(message, (uint8_t *)room);
}

/* Returns a message for protobuf_free(), or NULL if the bytes are not one. */
static inline void *protobuf_parse(const ProtobufCMessageDescriptor *type, struct slice bytes)
{
    return protobuf_c_message_unpack(type, NULL, bytes.size, (const uint8_t *)bytes.data);
}

static inline void protobuf_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}
