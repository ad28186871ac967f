#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"

static fuzz_seed seeds[64];
static size_t seed_count;

char *fuzz_string(const uint8_t *bytes, size_t size) {
    char *copy = calloc(size + 1, 1);
    FT_ASSERT(copy != NULL);
    return memcpy(copy, bytes, size);
}

void fuzz_add_seed(const void *bytes, size_t size) {
    FT_ASSERT(seed_count < FT_COUNT(seeds));
    seeds[seed_count++] = (fuzz_seed){(uint8_t *)fuzz_string(bytes, size), size};
}

void fuzz_add_seed_text(const char *text) {
    fuzz_add_seed(text, strlen(text));
}

void fuzz_add_seed_file(const char *path) {
    char *bytes = NULL;
    size_t size = 0;
    ft_error error;
    REQUIRE_OK(ft_read_file(path, FT_MIB, &bytes, &size, &error), error);
    fuzz_add_seed(bytes, size);
    free(bytes);
}

const fuzz_seed *fuzz_seeds(size_t *count) {
    *count = seed_count;
    return seeds;
}

ft_path fuzz_file(const char *name, const void *bytes, size_t size) {
    const ft_path path = scratch_path(name);
    remove(path.text); /* ext4 flushes a file that is truncated and written again */
    FILE *file = fopen(path.text, "wb");
    FT_ASSERT(file != NULL);
    const size_t written = fwrite(bytes, 1, size, file);
    FT_ASSERT(fclose(file) == 0 && written == size);
    return path;
}

ft_status fuzz_run(const uint8_t *bytes, size_t size, ft_error *error) {
    error->message[0] = '\0';
    const ft_status status = fuzz_parse(bytes, size, error);
    FT_ASSERT(status == FT_OK || error->message[0] != '\0');
    return status;
}
