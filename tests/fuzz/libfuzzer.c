/* Hands a target and its seeds to libFuzzer. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static char seed_flag[16 * PATH_MAX] = "-seed_inputs=";
    static char *arguments[256];
    atexit(remove_scratch_folder);
    fuzz_set_up();
    size_t count = 0;
    const fuzz_seed *seeds = fuzz_seeds(&count);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "seed-%zu", i);
        ft_append(seed_flag, sizeof seed_flag, "%s%s", i > 0 ? "," : "",
                  fuzz_file(name, seeds[i].bytes, seeds[i].size).text);
    }
    FT_ASSERT((size_t)*argc + 2 <= FT_COUNT(arguments));
    memcpy(arguments, *argv, (size_t)*argc * sizeof *arguments);
    arguments[(*argc)++] = seed_flag;
    *argv = arguments;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    ft_error error;
    (void)fuzz_run(bytes, size, &error);
    return 0;
}
