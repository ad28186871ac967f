/* The checker of shared memory. Two accesses by different threads, one of them a write, must have
 * a barrier between them, or a __syncwarp that names both. Shuffles and mma order nothing. The
 * verdict does not depend on the order in which the warps happen to run. */
#ifndef GPUSIM_MACHINE_RACES_H
#define GPUSIM_MACHINE_RACES_H

#include "machine/warp.h"

typedef enum { SHARED_READ, SHARED_WRITE, SHARED_ATOMIC, SHARED_COPY_START } shared_access;

void create_shared_cells(block *owner);

/* Faults if the access is outside every variable, meets a cp.async in flight, or races. */
void check_shared(warp *self, const instruction *op, uint32_t lane, uint64_t address, uint32_t size,
                  shared_access kind);

/* A cp.async has been waited for, and from now on counts as its thread's write. */
void note_copy_done(warp *self, uint32_t address, uint32_t size);

/* Everything so far happens before everything that follows. */
void order_block(block *owner);
/* The same among the lanes in `members`. */
void order_lanes(warp *self, lane_set members);

#endif
