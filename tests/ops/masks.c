/* The statistics of kernels/dropout.h. Rows get consecutive seeds, the hardest case for a hash. */
#include <math.h>

#include "dropout.h"
#include "ops/tests.h"
#include "support/test.h"

enum { ROWS = 512, COLUMNS = 512, TENTH = 6554, HALF = 32768 };

/* Chance exceeds this many standard deviations once in 1.7 million, and about 1,100 are taken. */
#define DEVIATIONS 5.0

typedef struct {
    uint32_t row, column, site, head;
} place;

static bool drops(place at, uint32_t threshold) {
    return !ft_dropout_keeps(ft_dropout_row_key(at.row, at.site, at.head), at.column, threshold);
}

static bool is_plausible(long hits, long tries, double chance) {
    const double expected = (double)tries * chance;
    return fabs((double)hits - expected) <= DEVIATIONS * sqrt(expected * (1 - chance));
}

void masks_drop_at_the_rate(void) {
    static const uint32_t thresholds[] = {0, 66, TENTH, HALF, 65000};
    for (size_t i = 0; i < FT_COUNT(thresholds); i++) {
        const double rate = thresholds[i] / 65536.0;
        long hits = 0;
        for (uint32_t cell = 0; cell < ROWS * COLUMNS; cell++) {
            hits += drops((place){cell / COLUMNS, cell % COLUMNS, 3, 0}, thresholds[i]);
        }
        EXPECT(is_plausible(hits, (long)ROWS * COLUMNS, rate), "%ld dropped at rate %g", hits,
               rate);
        CU_ASSERT(fabs(ft_dropout_scale(thresholds[i]) * (1 - rate) - 1) <= 0x1p-24);
    }
    for (uint32_t line = 0; line < ROWS; line++) {
        long in_row = 0;
        long in_column = 0;
        for (uint32_t along = 0; along < COLUMNS; along++) {
            in_row += drops((place){line, along, 0, 0}, HALF);
            in_column += drops((place){along, line, 0, 0}, HALF);
        }
        EXPECT(is_plausible(in_row, COLUMNS, 0.5), "row %u drops %ld", line, in_row);
        EXPECT(is_plausible(in_column, ROWS, 0.5), "column %u drops %ld", line, in_column);
    }
}

/* Each of a pair is dropped with the rate, so both are with its square. No place is in two pairs,
 * which keeps the count binomial. */
static void expect_independent(place distance, uint32_t threshold) {
    long both = 0;
    long pairs = 0;
    for (uint32_t cell = 0; cell < ROWS * COLUMNS; cell++) {
        const place a = {cell / COLUMNS, cell % COLUMNS, 1, 0};
        const place b = {a.row + distance.row, a.column + distance.column, a.site + distance.site,
                         distance.head};
        const bool is_second = (distance.row > 0 && a.row / distance.row % 2 == 1) ||
                               (distance.column > 0 && a.column / distance.column % 2 == 1);
        if (!is_second) {
            both += drops(a, threshold) && drops(b, threshold);
            pairs++;
        }
    }
    const double rate = threshold / 65536.0;
    EXPECT(is_plausible(both, pairs, rate * rate),
           "%ld of %ld pairs dropped together, %u rows, %u columns, %u sites and %u heads apart",
           both, pairs, distance.row, distance.column, distance.site, distance.head);
}

void masks_are_independent(void) {
    /* Columns 8 apart share one hash. */
    static const uint32_t distances[] = {1, 2, 3, 7, 8, 9, 16, 64};
    for (size_t i = 0; i < 2 * FT_COUNT(distances); i++) {
        const uint32_t distance = distances[i / 2];
        const uint32_t threshold = i % 2 == 0 ? TENTH : HALF;
        expect_independent((place){.row = distance}, threshold);
        expect_independent((place){.column = distance}, threshold);
        expect_independent((place){.row = distance, .column = distance}, threshold);
        expect_independent((place){.site = distance}, threshold);
        expect_independent((place){.head = distance}, threshold);
    }
}
