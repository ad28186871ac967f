#include "device/hazards.h"

#include "memory/allocations.h"

static LIST(finished_operation) kept;

bool has_unordered_predecessor(const vector_clock *clock) {
    for (size_t i = 0; i < kept.count; i++) {
        if (!comes_after(clock, kept.items[i].id)) {
            return true;
        }
    }
    return false;
}

static void check_pair(const finished_operation *first, access_kind first_kind,
                       const finished_operation *second, access_kind second_kind) {
    static const char *const verbs[] = {[READS] = "reads", [WRITES] = "writes"};
    uint64_t address;
    if (find_overlap(&first->touched.ranges[first_kind], &second->touched.ranges[second_kind],
                     &address)) {
        fault("stream race: no event orders these accesses to %s\n"
              "  %.1000s %s it, as operation %u of stream %d\n"
              "  %.1000s %s it, as operation %u of stream %d",
              describe_address(address).text, first->name, verbs[first_kind], first->id.position,
              first->id.stream, second->name, verbs[second_kind], second->id.position,
              second->id.stream);
    }
}

void check_and_keep(finished_operation finished, const vector_clock *clock) {
    finish_footprint(&finished.touched);
    for (size_t i = 0; i < kept.count; i++) {
        if (!comes_after(clock, kept.items[i].id)) {
            check_pair(&kept.items[i], WRITES, &finished, WRITES);
            check_pair(&kept.items[i], WRITES, &finished, READS);
            check_pair(&kept.items[i], READS, &finished, WRITES);
        }
    }
    APPEND(kept, finished);
}

void forget_operations(bool (*is_settled)(operation_id id)) {
    size_t count = 0;
    for (size_t i = 0; i < kept.count; i++) {
        if (is_settled(kept.items[i].id)) {
            free_footprint(&kept.items[i].touched);
        } else {
            kept.items[count++] = kept.items[i];
        }
    }
    kept.count = count;
}
