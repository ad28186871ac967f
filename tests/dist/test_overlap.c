/* When gradients leave for the other ranks: the real step of T5-base, on the meter. */
#include <string.h>

#include "base/units.h"
#include "device/meter.h"
#include "support/shapes.h"

enum { MOST_BUCKETS = 256 };

typedef struct {
    int64_t counts[MOST_BUCKETS];
    int buckets;
    const float *next; /* where the latest bucket ended */
    int64_t sent;
    int64_t sent_before_last_kernel; /* of the backward pass */
    bool compute_has_waited;
} record;

static record seen;

static void await_event(ft_device *device, ft_stream stream, ft_event *event) {
    (void)device, (void)event;
    seen.compute_has_waited |= stream == FT_STREAM_COMPUTE;
}

static void all_reduce(ft_device *device, const ft_all_reduce *op) {
    (void)device;
    if (!op->doubles) {
        REQUIRE(seen.buckets < MOST_BUCKETS);
        CU_ASSERT_PTR_EQUAL(op->values, seen.next);
        seen.counts[seen.buckets++] = op->count;
        seen.next += op->count;
        seen.sent += op->count;
    }
}

/* The encoder's is the last kernel of a pass. */
static void embed_backward(ft_device *device, const ft_embed *op) {
    (void)device, (void)op;
    seen.sent_before_last_kernel = seen.sent;
    CU_ASSERT_FALSE(seen.compute_has_waited);
}

static record run_update(const ft_layout *layout, const ft_segments *segments, int passes) {
    const ft_traits traits = ft_cuda_traits(80);
    ft_meter meter;
    ft_meter_init(&meter, &traits);
    ft_backend backend = *meter.runtime.backend;
    backend.await_event = await_event;
    backend.all_reduce = all_reduce;
    backend.embed_backward = embed_backward;
    meter.runtime.backend = &backend;

    const ft_model_options options = {.precision = FT_BF16_STANDING,
                                      .optimizer = FT_ADAFACTOR,
                                      .arena_bytes = 80 * FT_GIB,
                                      .spread.ranks = 2,
                                      .bucket_bytes = 25 * FT_MIB};
    ft_model model;
    ft_error error;
    REQUIRE_OK(ft_model_create(&model, layout, &meter.runtime, &options, &error), error);
    ft_model_begin_update(&model);
    seen = (record){.next = (const float *)model.parameters.gradients.block};
    const ft_batch batch = ft_batch_outline((ft_batch_size){8, {4096, 1024}, {512, 128}}, &traits);
    for (int pass = 1; pass <= passes; pass++) {
        CU_ASSERT_EQUAL(seen.buckets, 0);
        ft_model_train(&model, &batch, 0,
                       &(ft_training_options){.segments = segments, .last = pass == passes});
    }
    ft_model_finish_gradients(&model);
    CU_ASSERT(seen.compute_has_waited);
    CU_ASSERT_EQUAL(seen.sent, layout->elements);
    ft_model_end_update(&model);
    ft_model_destroy(&model);
    return seen;
}

static void all_but_the_embedding_leaves_during_the_last_backward_pass(void) {
    const ft_architecture base = t5_architecture(768, 64, 3072, 12, 12);
    ft_layout layout;
    ft_error error;
    REQUIRE_OK(ft_layout_create(&layout, &base, &error), error);
    ft_segments segments = {0};
    const record idle = run_update(&layout, &segments, 0);
    for (uint64_t seed = 0; seed < 4; seed++) {
        const record busy = run_update(&layout, &segments, 1 + (int)seed);
        const double share = (double)busy.sent_before_last_kernel / (double)layout.elements;
        EXPECT(share >= 0.85, "only %.1f%% left in time", 100 * share);
        CU_ASSERT_EQUAL(busy.sent_before_last_kernel, layout.embedding->begin);
        /* A rank without examples must send the very same buckets. */
        CU_ASSERT(memcmp(busy.counts, idle.counts, sizeof idle.counts) == 0);
        random_segments(&(dice){seed, 0}, &layout, &segments);
    }
    CU_ASSERT(idle.buckets > 20);
    ft_layout_destroy(&layout);
}

TEST_MAIN(TEST(all_but_the_embedding_leaves_during_the_last_backward_pass))
