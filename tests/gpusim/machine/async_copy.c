/* cp.async. The source is read at once; the target is written only when the thread waits. */
#include "machine/access.h"
#include "machine/effects.h"

/* The lanes among `lanes` that read `size` bytes. */
static lane_set lanes_reading(const uint32_t sizes[LANES], lane_set lanes, uint32_t size) {
    lane_set same = 0;
    FOR_LANES(lane, lanes) {
        same |= sizes[lane] == size ? 1U << lane : 0;
    }
    return same;
}

static void resolve_source(warp *self, const instruction *op, lane_set lanes, warp_access *source) {
    const uint32_t *sizes = cells_of(self, op->sources[2]);
    form_addresses(self, op->sources[0], true, (int64_t)wide_cells_of(self, op->sources[1])[0],
                   source);
    while (lanes) {
        uint32_t lane = (uint32_t)first_lane(lanes), size = sizes[lane];
        if (size > op->size) {
            thread_fault(self, op, lane, "a cp.async of %u bytes reads %u", op->size, size);
        }
        lane_set same = lanes_reading(sizes, lanes, size);
        if (size > 0) {
            resolve_global(self, op, same, size, op->size, READS, source);
        }
        lanes &= ~same;
    }
}

void execute_copy_async(warp *self, const instruction *op, lane_set lanes) {
    warp_access source, target;
    resolve_source(self, op, lanes, &source);
    form_addresses(self, op->base, op->wide_base, op->offset, &target);
    resolve_access(self, op, lanes, SPACE_SHARED, op->size, SHARED_COPY_START, &target);
    FOR_LANES(lane, lanes) {
        pending_copy copy = {.op = op,
                             .lane = lane,
                             .group = self->committed_groups[lane],
                             .address = (uint32_t)target.addresses[lane]};
        uint32_t size = cells_of(self, op->sources[2])[lane];
        if (size > 0) {
            memcpy(copy.bytes, source.bytes[lane], size);
        }
        APPEND(self->copies, copy);
    }
}

void execute_commit_copies(warp *self, const instruction *op, lane_set lanes) {
    (void)op;
    FOR_LANES(lane, lanes) {
        self->committed_groups[lane]++;
    }
}

static void complete(warp *self, const pending_copy *copy) {
    memcpy(self->owner->shared + copy->address, copy->bytes, copy->op->size);
    note_copy_done(self, copy->address, copy->op->size);
}

void execute_wait_copies(warp *self, const instruction *op, lane_set lanes) {
    size_t kept = 0;
    for (size_t i = 0; i < self->copies.count; i++) {
        const pending_copy *copy = &self->copies.items[i];
        uint32_t age = self->committed_groups[copy->lane] - copy->group; /* 0: not committed */
        if (has_lane(lanes, (int)copy->lane) && age > (uint32_t)op->variant) {
            complete(self, copy);
        } else {
            self->copies.items[kept++] = *copy;
        }
    }
    self->copies.count = kept;
}

void complete_all_copies(warp *self) {
    for (size_t i = 0; i < self->copies.count; i++) {
        complete(self, &self->copies.items[i]);
    }
    self->copies.count = 0;
}
