#include "memory/footprint.h"

enum { WORTH_JOINING = 4096 }; /* ranges */

static int by_start(const void *first, const void *second) {
    const byte_range *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

/* Grows `range` to cover `next`, if that starts within it or at its end. */
static bool absorb(byte_range *range, byte_range next) {
    if (next.start < range->start || next.start > range->end) {
        return false;
    }
    range->end = MAX(range->end, next.end);
    return true;
}

/* Leaves the list half full, so that it is sorted once per doubling. */
static void join_ranges(range_list *list) {
    if (list->count == 0) {
        return;
    }
    qsort(list->items, list->count, sizeof *list->items, by_start);
    size_t last = 0;
    for (size_t i = 1; i < list->count; i++) {
        if (!absorb(&list->items[last], list->items[i])) {
            list->items[++last] = list->items[i];
        }
    }
    list->count = last + 1;
    list->capacity = 2 * list->count;
    list->items = must_have(realloc(list->items, list->capacity * sizeof *list->items));
}

void note_access(footprint *touched, access_kind kind, uint64_t address, size_t size) {
    if (!touched || size == 0) {
        return;
    }
    range_list *list = &touched->ranges[kind];
    byte_range range = {address, address + size};
    if (list->count > 0 && absorb(&list->items[list->count - 1], range)) {
        return;
    }
    if (list->count == list->capacity && list->count >= WORTH_JOINING) {
        join_ranges(list);
    }
    APPEND(*list, range);
}

void finish_footprint(footprint *touched) {
    join_ranges(&touched->ranges[READS]);
    join_ranges(&touched->ranges[WRITES]);
}

void free_footprint(footprint *touched) {
    free(touched->ranges[READS].items);
    free(touched->ranges[WRITES].items);
}

bool find_overlap(const range_list *first, const range_list *second, uint64_t *address) {
    for (size_t i = 0, j = 0; i < first->count && j < second->count;) {
        byte_range a = first->items[i], b = second->items[j];
        if (a.end <= b.start) {
            i++;
        } else if (b.end <= a.start) {
            j++;
        } else {
            *address = MAX(a.start, b.start);
            return true;
        }
    }
    return false;
}
