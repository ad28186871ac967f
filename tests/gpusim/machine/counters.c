#include "machine/counters.h"

#include <inttypes.h>

#include "core/session.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Adds `value` to the set unless it is there; says whether it was new. */
static bool add_distinct(uint64_t *set, uint32_t *count, uint64_t value) {
    for (uint32_t i = *count; i-- > 0;) {
        if (set[i] == value) {
            return false;
        }
    }
    set[(*count)++] = value;
    return true;
}

uint32_t count_sectors(const uint64_t addresses[LANES], lane_set lanes) {
    uint64_t sectors[LANES];
    uint32_t count = 0;
    FOR_LANES(lane, lanes) {
        add_distinct(sectors, &count, addresses[lane] / SECTOR_BYTES);
    }
    return count;
}

/* The banks serve 128 bytes a pass: a whole warp, or for 8 and 16 bytes a lane each half or quarter
 * in turn. Lanes that want the same word share it; other words of one bank take another pass. */
uint32_t count_bank_conflicts(const uint64_t addresses[LANES], lane_set lanes, uint32_t size) {
    uint32_t width = MAX(size, BANK_BYTES), group = BANKS * BANK_BYTES / width, conflicts = 0;
    for (uint32_t first = 0; first < LANES; first += group) {
        uint64_t units[LANES];
        uint32_t count = 0, passes = 1, load[BANKS] = {0};
        FOR_LANES(lane, lanes & (ALL_LANES >> (LANES - group) << first)) {
            uint64_t unit = addresses[lane] / width;
            if (add_distinct(units, &count, unit)) {
                load[unit % group]++;
                passes = MAX(passes, load[unit % group]);
            }
        }
        conflicts += passes - 1;
    }
    return conflicts;
}

typedef struct {
    code_label key;
    uint64_t amount;
} tally_entry;

typedef LIST(tally_entry) tally;

static void add_to_tally(tally *sums, const char *key, uint64_t amount) {
    for (size_t i = 0; i < sums->count; i++) {
        if (strcmp(sums->items[i].key.text, key) == 0) {
            sums->items[i].amount += amount;
            return;
        }
    }
    tally_entry entry = {.amount = amount};
    snprintf(entry.key.text, sizeof entry.key.text, "%s", key);
    APPEND(*sums, entry);
}

static void write_and_free_tally(FILE *out, const char *name, tally *sums) {
    fprintf(out, ",\"%s\":{", name);
    for (size_t i = 0; i < sums->count; i++) {
        fprintf(out, "%s\"%s\":%" PRIu64, i ? "," : "", sums->items[i].key.text,
                sums->items[i].amount);
    }
    fputc('}', out);
    free(sums->items);
}

static void add_counts(instruction_counts *total, const instruction_counts *part) {
    for (int kind = READS; kind <= WRITES; kind++) {
        total->global_bytes[kind] += part->global_bytes[kind];
        total->global_sectors[kind] += part->global_sectors[kind];
    }
    total->shared_bytes += part->shared_bytes;
    total->bank_conflicts += part->bank_conflicts;
    total->local_bytes += part->local_bytes;
}

static void write_totals(FILE *out, const instruction_counts *total) {
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
        {"global_read_bytes", total->global_bytes[READS]},
        {"global_write_bytes", total->global_bytes[WRITES]},
        {"global_read_sectors", total->global_sectors[READS]},
        {"global_write_sectors", total->global_sectors[WRITES]},
        {"shared_bytes", total->shared_bytes},
        {"bank_conflicts", total->bank_conflicts},
        {"local_bytes", total->local_bytes},
        {"instructions", total->executed},
    };
    for (size_t i = 0; i < FT_COUNT(fields); i++) {
        fprintf(out, ",\"%s\":%" PRIu64, fields[i].name, fields[i].value);
    }
}

void write_counters(const block *owner) {
    const launch *plan = owner->plan;
    instruction_counts total = {0};
    tally mix = {0}, conflict_lines = {0};
    for (size_t i = 0; i < plan->kernel->code.count; i++) {
        const instruction *op = &plan->kernel->code.items[i];
        const instruction_counts *counts = &owner->counts[i];
        add_counts(&total, counts);
        if (op->opcode && counts->executed) {
            total.executed += counts->executed;
            add_to_tally(&mix, op->opcode, counts->executed);
        }
        if (counts->bank_conflicts) {
            add_to_tally(&conflict_lines, describe_line(op).text, counts->bank_conflicts);
        }
    }

    record line;
    begin_record(&line, options()->counters_path);
    fprintf(line.stream,
            ",\"device\":%d,\"kernel\":\"%s\",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]",
            plan->device, plan->kernel->name, plan->grid[0], plan->grid[1], plan->grid[2],
            plan->block[0], plan->block[1], plan->block[2]);
    write_totals(line.stream, &total);
    write_and_free_tally(line.stream, "mix", &mix);
    write_and_free_tally(line.stream, "conflict_lines", &conflict_lines);
    end_record(&line);
}
