/* Loads, stores and atomics. */
#include "core/floats.h"
#include "machine/access.h"
#include "machine/effects.h"

static void resolve(warp *self, const instruction *op, lane_set lanes, shared_access kind,
                    warp_access *access) {
    form_addresses(self, op->base, op->wide_base, op->offset, access);
    resolve_access(self, op, lanes, op->space, (uint32_t)op->size * op->count, kind, access);
}

static uint64_t read_element(const instruction *op, const char *bytes) {
    switch (op->size) {
    case 1:
        return op->is_signed ? (uint64_t)(*(const int8_t *)bytes) : *(const uint8_t *)bytes;
    case 2:
        return op->is_signed ? (uint64_t)(*(const int16_t *)bytes) : *(const uint16_t *)bytes;
    case 4:
        return op->is_signed ? (uint64_t)(*(const int32_t *)bytes) : *(const uint32_t *)bytes;
    default:
        return *(const uint64_t *)bytes;
    }
}

static void write_element(const instruction *op, char *bytes, uint64_t value) {
    switch (op->size) {
    case 1:
        *(uint8_t *)bytes = (uint8_t)value;
        break;
    case 2:
        *(uint16_t *)bytes = (uint16_t)value;
        break;
    case 4:
        *(uint32_t *)bytes = (uint32_t)value;
        break;
    default:
        *(uint64_t *)bytes = value;
    }
}

static uint64_t get_register(const warp *self, const instruction *op, slot place, uint32_t lane) {
    return op->wide ? wide_cells_of(self, place)[lane] : cells_of(self, place)[lane];
}

static void set_register(warp *self, const instruction *op, slot place, uint32_t lane,
                         uint64_t value) {
    if (op->wide) {
        wide_cells_of(self, place)[lane] = value;
    } else {
        cells_of(self, place)[lane] = (uint32_t)value;
    }
}

/* Most accesses are of this kind, and need no decision per lane. */
static bool moves_plain_words(const instruction *op, lane_set lanes) {
    return lanes == ALL_LANES && op->size == 4 && !op->wide;
}

void execute_load(warp *self, const instruction *op, lane_set lanes) {
    warp_access access;
    resolve(self, op, lanes, SHARED_READ, &access);
    for (size_t i = 0; i < op->count; i++) {
        if (moves_plain_words(op, lanes)) {
            uint32_t *cells = cells_of(self, op->results[i]);
            for (int lane = 0; lane < LANES; lane++) {
                cells[lane] = ((const uint32_t *)access.bytes[lane])[i];
            }
            continue;
        }
        FOR_LANES(lane, lanes) {
            uint64_t value = read_element(op, access.bytes[lane] + i * op->size);
            set_register(self, op, op->results[i], lane, value);
        }
    }
}

void execute_load_parameter(warp *self, const instruction *op, lane_set lanes) {
    const char *bytes = self->owner->plan->parameters + op->offset;
    for (size_t i = 0; i < op->count; i++) {
        uint64_t value = read_element(op, bytes + i * op->size);
        FOR_LANES(lane, lanes) {
            set_register(self, op, op->results[i], lane, value);
        }
    }
}

void execute_store(warp *self, const instruction *op, lane_set lanes) {
    warp_access access;
    resolve(self, op, lanes, SHARED_WRITE, &access);
    for (size_t i = 0; i < op->count; i++) {
        if (moves_plain_words(op, lanes)) {
            const uint32_t *cells = cells_of(self, op->sources[i]);
            for (int lane = 0; lane < LANES; lane++) {
                ((uint32_t *)access.bytes[lane])[i] = cells[lane];
            }
            continue;
        }
        FOR_LANES(lane, lanes) {
            uint64_t value = get_register(self, op, op->sources[i], lane);
            write_element(op, access.bytes[lane] + i * op->size, value);
        }
    }
}

static bool is_less(const instruction *op, uint64_t a, uint64_t b) {
    if (op->size == 8) {
        return op->is_signed ? (int64_t)a < (int64_t)b : a < b;
    }
    return op->is_signed ? (int32_t)a < (int32_t)b : (uint32_t)a < (uint32_t)b;
}

static uint64_t add_floats(const instruction *op, uint64_t a, uint64_t b) {
    if (op->size == 4) {
        return float_bits(float_from_bits((uint32_t)a) + float_from_bits((uint32_t)b));
    }
    union {
        uint64_t bits;
        double value;
    } first = {a}, second = {b};
    first.value += second.value;
    return first.bits;
}

uint64_t combine(const instruction *op, uint64_t old, uint64_t a, uint64_t b) {
    switch ((combination)op->variant) {
    case COMBINE_ADD:
        return old + a;
    case COMBINE_MIN:
        return is_less(op, a, old) ? a : old;
    case COMBINE_MAX:
        return is_less(op, old, a) ? a : old;
    case COMBINE_AND:
        return old & a;
    case COMBINE_OR:
        return old | a;
    case COMBINE_XOR:
        return old ^ a;
    case COMBINE_EXCHANGE:
        return a;
    case COMBINE_COMPARE_AND_SWAP:
        return old == a ? b : old;
    case COMBINE_INCREMENT:
        return old >= a ? 0 : old + 1;
    case COMBINE_DECREMENT:
        return old == 0 || old > a ? a : old - 1;
    default:
        return add_floats(op, old, a);
    }
}

void execute_atomic(warp *self, const instruction *op, lane_set lanes) {
    warp_access access;
    resolve(self, op, lanes, SHARED_ATOMIC, &access);
    FOR_LANES(lane, lanes) {
        uint64_t old = read_element(op, access.bytes[lane]);
        uint64_t a = get_register(self, op, op->sources[0], lane);
        uint64_t b = get_register(self, op, op->sources[1], lane);
        write_element(op, access.bytes[lane], combine(op, old, a, b));
        if (op->results[0]) {
            set_register(self, op, op->results[0], lane, old);
        }
    }
}
