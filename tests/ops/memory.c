/* Blocks, copies, fills and events. */
#include <string.h>

#include "ops/subject.h"
#include "ops/tests.h"
#include "support/test.h"

enum { BYTES = 4099 };

static void write_pattern(uint8_t *bytes, size_t count, size_t start) {
    for (size_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)((start + i) % 251);
    }
}

void blocks_are_aligned_and_refusal_is_not_sticky(void) {
    const size_t petabyte = (size_t)1 << 50;
    CU_ASSERT_PTR_NULL(backend->allocate(device, petabyte));
    CU_ASSERT_PTR_NULL(backend->failure(device));

    static const size_t sizes[] = {1, 255, 4097, 3 << 20};
    for (size_t i = 0; i < FT_COUNT(sizes); i++) {
        void *block = device_block(sizes[i]);
        EXPECT((uintptr_t)block % 256 == 0, "a block of %zu bytes is at %p", sizes[i], block);
        backend->fill(device, block, 1, sizes[i]);
        ft_device_memory memory;
        backend->query_memory(device, &memory);
        CU_ASSERT(memory.used_bytes >= sizes[i]);
        CU_ASSERT(memory.peak_used_bytes >= memory.used_bytes);
        CU_ASSERT(memory.free_bytes > 0 && memory.free_bytes < petabyte);
        backend->release(device, block); /* with the fill still queued */
    }
    CU_ASSERT(finish_stream(FT_STREAM_COMPUTE));
}

/* Does to `block` what it does to `model`, at odd offsets and lengths. */
static void copy_and_fill(ft_stream stream, uint8_t *block, uint8_t *host, uint8_t *model) {
    write_pattern(host, BYTES, stream);
    write_pattern(model, BYTES, stream);
    backend->copy(device, stream, FT_HOST_TO_DEVICE, block, host, BYTES);
    backend->copy(device, stream, FT_DEVICE_TO_DEVICE, block + 2049, block + 3, 1001);
    memcpy(model + 2049, model + 3, 1001);
    backend->copy(device, stream, FT_HOST_TO_DEVICE, block + 7, host + 500, 1);
    model[7] = host[500];
    CU_ASSERT(finish_stream(stream));
    backend->fill(device, block + 1501, 0xa5, 333);
    memset(model + 1501, 0xa5, 333);
    CU_ASSERT(finish_stream(FT_STREAM_COMPUTE));
}

void copies_and_fills_touch_only_their_bytes(void) {
    uint8_t *block = device_block(BYTES);
    uint8_t *host = pinned_block(BYTES);
    for (int stream = 0; stream < FT_STREAM_COUNT; stream++) {
        uint8_t model[BYTES];
        copy_and_fill((ft_stream)stream, block, host, model);
        memset(host, 0, BYTES);
        model[0] = model[BYTES - 1] = 0;
        backend->copy(device, (ft_stream)stream, FT_DEVICE_TO_HOST, host + 1, block + 1, BYTES - 2);
        CU_ASSERT(finish_stream((ft_stream)stream));
        EXPECT(memcmp(host, model, BYTES) == 0, "wrong bytes on stream %d", stream);
    }
    backend->release(device, block);
    backend->release_pinned(device, host);
}

static void hand_over(ft_event *event, ft_stream from, ft_stream to) {
    backend->record_event(device, from, event);
    backend->await_event(device, to, event);
}

/* Up on one stream, changed on the other and down on the first, with one wait at the very end.
 * Every round uses the same block and the same event. */
void events_order_the_streams(void) {
    enum { ROUNDS = 3, FILLED = 100 };
    const size_t all_bytes = (size_t)ROUNDS * BYTES;
    uint8_t *block = device_block(BYTES);
    uint8_t *sent = pinned_block(all_bytes);
    uint8_t *received = pinned_block(all_bytes);
    ft_event *event = backend->create_event(device);
    REQUIRE(event != NULL);
    write_pattern(sent, all_bytes, 0);
    memset(received, 0, all_bytes);
    if (backend->begin_phase != NULL) {
        backend->begin_phase(device, "rounds");
    }
    for (size_t at = 0; at < all_bytes; at += BYTES) {
        backend->copy(device, FT_STREAM_TRANSFER, FT_HOST_TO_DEVICE, block, sent + at, BYTES);
        hand_over(event, FT_STREAM_TRANSFER, FT_STREAM_COMPUTE);
        backend->fill(device, block, 0xff, FILLED);
        hand_over(event, FT_STREAM_COMPUTE, FT_STREAM_TRANSFER);
        backend->copy(device, FT_STREAM_TRANSFER, FT_DEVICE_TO_HOST, received + at, block, BYTES);
    }
    if (backend->end_phase != NULL) {
        backend->end_phase(device);
    }
    CU_ASSERT(finish_stream(FT_STREAM_TRANSFER));
    for (size_t at = 0; at < all_bytes; at += BYTES) {
        memset(sent + at, 0xff, FILLED);
    }
    CU_ASSERT(memcmp(received, sent, all_bytes) == 0);
    backend->destroy_event(device, event);
    backend->release(device, block);
    backend->release_pinned(device, sent);
    backend->release_pinned(device, received);
}
