#include "replication/links/frame.h"

#include <assert.h>
#include <endian.h>
#include <xxhash.h>

#include "proto/protobuf.h"

struct __attribute__((packed)) frame_header {
    uint32_t size;
    uint32_t inverted_size; /* the checksum comes too late for a size that damage has raised */
    uint64_t checksum;
};

/* protobuf-c would go through every kind of body, so `type` is cut down to this one. */
static Wire__Message wrap(const ProtobufCMessage *body, ProtobufCMessageDescriptor *type)
{
    const ProtobufCFieldDescriptor *field = wire__message__descriptor.fields;
    while (field->descriptor != body->descriptor) {
        field++;
        assert(field < wire__message__descriptor.fields + wire__message__descriptor.n_fields);
    }
    *type = wire__message__descriptor;
    type->fields = field;
    type->n_fields = 1;
    Wire__Message message = {.base = PROTOBUF_C_MESSAGE_INIT(type)};
    message.body_case = (Wire__Message__BodyCase)field->id;
    message.hello = (Wire__Hello *)body; /* every kind of body shares this pointer */
    return message;
}

void frame_append(struct buffer *out, const ProtobufCMessage *body)
{
    ProtobufCMessageDescriptor type;
    Wire__Message message = wrap(body, &type);
    struct frame_header header = {0};
    size_t header_at = out->size;
    buffer_append(out, &header, sizeof header);
    protobuf_append(out, &message.base);

    size_t size = out->size - header_at - sizeof header;
    header.size = htole32((uint32_t)size);
    header.inverted_size = ~header.size;
    header.checksum = htole64(XXH3_64bits(out->data + out->size - size, size));
    memcpy(out->data + header_at, &header, sizeof header);
}

enum frame_status frame_take(struct slice *input, size_t max_size, Wire__Message **message)
{
    struct frame_header header;
    if (input->size < sizeof header)
        return FRAME_PARTIAL;
    memcpy(&header, input->data, sizeof header);
    struct slice body = {input->data + sizeof header, le32toh(header.size)};
    if (header.inverted_size != ~header.size || body.size > max_size)
        return FRAME_INVALID;
    if (input->size - sizeof header < body.size)
        return FRAME_PARTIAL;
    if (XXH3_64bits(body.data, body.size) != le64toh(header.checksum))
        return FRAME_INVALID;

    *message = protobuf_parse(&wire__message__descriptor, body);
    if (*message == NULL)
        return FRAME_INVALID;
    input->data += sizeof header + body.size;
    input->size -= sizeof header + body.size;
    return FRAME_COMPLETE;
}
