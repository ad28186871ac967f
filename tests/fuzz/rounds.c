/* Runs a target on its seeds and on seeded mutations of them, with any compiler. FT_FUZZ_ROUNDS
 * asks for more of those. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "fuzz/fuzz.h"

enum { USUAL_ROUNDS = 400, MOST_EDITS = 4, LONGEST_INSERT = 32 };

typedef struct {
    uint64_t key, draws;
    uint8_t *bytes;
    size_t size;
} mutant;

static size_t draw_below(mutant *input, size_t limit) {
    return limit == 0 ? 0 : ft_random(input->key, input->draws++) % limit;
}

/* Puts `count` bytes in the place of `removed` ones. */
static void splice(mutant *input, size_t at, size_t removed, const uint8_t *bytes, size_t count) {
    removed = ft_min_size(removed, input->size - at);
    memmove(input->bytes + at + count, input->bytes + at + removed, input->size - at - removed);
    memcpy(input->bytes + at, bytes, count);
    input->size = input->size - removed + count;
}

static void edit(mutant *input, const fuzz_seed *donor) {
    static const uint8_t notable[] = "\0\1\x7f\x80\xff\n\r\t \"'\\,:;-.09()[]{}";
    static const uint8_t all_ones[] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    const size_t at = draw_below(input, input->size + 1);
    const size_t span = 1 + draw_below(input, LONGEST_INSERT);
    const size_t from = draw_below(input, donor->size);
    const uint8_t any = (uint8_t)draw_below(input, 256);
    switch (draw_below(input, 8)) {
    case 0:
    case 1:
        splice(input, at, 1, &any, 1);
        break;
    case 2:
    case 3:
        splice(input, at, span % 2, &notable[any % (sizeof notable - 1)], 1);
        break;
    case 4:
        splice(input, at, 1U << span % 4, all_ones, 1U << span % 4);
        break;
    case 5:
        splice(input, at, span, &any, 0);
        break;
    case 6:
        splice(input, at, 0, donor->bytes + from, ft_min_size(span, donor->size - from));
        break;
    default:
        input->size = at;
    }
}

static ft_status run_round(uint64_t round, const fuzz_seed *seeds, size_t count) {
    const fuzz_seed *seed = &seeds[round % count];
    mutant input = {.key = ft_random(0, round), .size = seed->size};
    input.bytes = malloc(seed->size + (size_t)MOST_EDITS * LONGEST_INSERT);
    REQUIRE(input.bytes != NULL);
    memcpy(input.bytes, seed->bytes, seed->size);
    for (size_t edits = 1 + draw_below(&input, MOST_EDITS); edits > 0; edits--) {
        edit(&input, &seeds[draw_below(&input, count)]);
    }
    /* A block of the exact size, so that a sanitizer sees a read past the end. */
    uint8_t *exact = realloc(input.bytes, ft_max_size(input.size, 1));
    FT_ASSERT(exact != NULL);
    ft_error error;
    const ft_status status = fuzz_run(exact, input.size, &error);
    free(exact);
    return status;
}

static void seeds_are_accepted_and_mutants_do_no_harm(void) {
    fuzz_set_up();
    size_t count = 0;
    const fuzz_seed *seeds = fuzz_seeds(&count);
    REQUIRE(count > 0);
    for (size_t i = 0; i < count; i++) {
        ft_error error;
        const ft_status status = fuzz_run(seeds[i].bytes, seeds[i].size, &error);
        EXPECT(status == FT_OK, "seed %zu: %s", i, error.message);
    }
    const char *asked = getenv("FT_FUZZ_ROUNDS");
    const uint64_t rounds = asked != NULL ? strtoull(asked, NULL, 10) : USUAL_ROUNDS;
    uint64_t refused = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        refused += run_round(round, seeds, count) != FT_OK;
    }
    EXPECT(refused > 0, "no mutant was refused, so the target cannot be reaching its parser");
}

TEST_MAIN(TEST(seeds_are_accepted_and_mutants_do_no_harm))
