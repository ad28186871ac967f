#include "dist/trace.h"

#include <string.h>

static bool has_text(json_object *entry, const char *key, const char *text) {
    const char *value = json_object_get_string(json_object_object_get(entry, key));
    return value != NULL && strcmp(value, text) == 0;
}

static traced_rank *rank_of(traced_job *self, double pid) {
    for (int i = 0; i < self->count; i++) {
        if (self->ranks[i].pid == pid) {
            return &self->ranks[i];
        }
    }
    REQUIRE(self->count < MOST_TRACED_RANKS);
    self->ranks[self->count].pid = pid;
    return &self->ranks[self->count++];
}

/* The loss is the last thing that an update sums. */
static void note_collective(traced_rank *rank, json_object *entry) {
    const double bytes = json_number_at(entry, "bytes");
    if (bytes == sizeof(double)) {
        rank->stage = PAST_UPDATE;
        return;
    }
    if (rank->buckets++ == 0) {
        rank->bucket_stream = (size_t)json_number_at(entry, "stream");
        rank->first_bucket_position = json_number_at(entry, "position");
    }
    rank->bytes += bytes;
    rank->last_bucket_bytes = bytes;
}

static void note_kernel(traced_rank *rank, json_object *entry) {
    json_object *after = json_object_object_get(entry, "after");
    const int finished = json_object_get_int(json_object_array_get_idx(after, rank->bucket_stream));
    rank->waiting_kernels += rank->buckets > 0 && finished >= rank->first_bucket_position;
    rank->early_bytes = rank->bytes;
}

static void note_entry(traced_rank *rank, json_object *entry) {
    const bool is_updating = rank->stage == IN_BACKWARD || rank->stage == AFTER_BACKWARD;
    if (has_text(entry, "event", "context")) {
        rank->contexts++;
        rank->gpu = (int)json_number_at(entry, "gpu");
    } else if (has_text(entry, "event", "range_push") && rank->stage == IN_BACKWARD) {
        rank->inner_ranges++;
    } else if (has_text(entry, "event", "range_push") && rank->stage != PAST_UPDATE) {
        rank->stage = has_text(entry, "name", "backward") ? IN_BACKWARD : rank->stage;
    } else if (has_text(entry, "event", "range_pop") && rank->stage == IN_BACKWARD) {
        rank->stage = rank->inner_ranges > 0 ? IN_BACKWARD : AFTER_BACKWARD;
        rank->inner_ranges -= rank->inner_ranges > 0;
    } else if (has_text(entry, "event", "collective") && is_updating) {
        note_collective(rank, entry);
    } else if ((has_text(entry, "event", "launch") || has_text(entry, "event", "product")) &&
               rank->stage == IN_BACKWARD) {
        note_kernel(rank, entry);
    }
}

traced_job read_job_trace(const char *path) {
    traced_job self = {0};
    FILE *file = fopen(path, "re");
    REQUIRE(file != NULL);
    for (char line[4096]; fgets(line, sizeof line, file) != NULL;) {
        json_object *entry = parse_json(line);
        note_entry(rank_of(&self, json_number_at(entry, "pid")), entry);
        json_object_put(entry);
    }
    fclose(file);
    return self;
}
