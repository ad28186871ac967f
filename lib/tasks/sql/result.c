#include "tasks/sql/result.h"

#include <math.h>

#include "base/hash.h"

/* 1 and 1.0 have one fingerprint; '1' has another, and so has the blob of that byte. */
static uint64_t fingerprint(int type, const void *bytes, size_t size) {
    return ft_hash(ft_random(0, (uint64_t)type), bytes, size);
}

static uint64_t cell_fingerprint(sqlite3_stmt *row, int column) {
    const int type = sqlite3_column_type(row, column);
    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) {
        const void *bytes = sqlite3_column_blob(row, column);
        return fingerprint(type, bytes,
                           bytes == NULL ? 0 : (size_t)sqlite3_column_bytes(row, column));
    }
    const double real = sqlite3_column_double(row, column);
    if (type == SQLITE_FLOAT && (real != floor(real) || real < -0x1p63 || real >= 0x1p63)) {
        return fingerprint(SQLITE_FLOAT, &real, sizeof real);
    }
    const sqlite3_int64 integer = sqlite3_column_int64(row, column);
    return fingerprint(SQLITE_INTEGER, &integer, sizeof integer);
}

int ft_sql_result_add_row(ft_sql_result *result, sqlite3_stmt *statement) {
    result->columns = (size_t)sqlite3_column_count(statement);
    if (result->rows == result->row_capacity) {
        const size_t capacity = 2 * result->row_capacity + 16;
        uint64_t *cells =
            sqlite3_realloc64(result->cells, capacity * result->columns * sizeof *cells);
        if (cells == NULL) {
            return SQLITE_NOMEM;
        }
        result->cells = cells;
        result->row_capacity = capacity;
    }
    uint64_t *row = result->cells + result->rows++ * result->columns;
    for (size_t column = 0; column < result->columns; column++) {
        row[column] = cell_fingerprint(statement, (int)column);
    }
    return SQLITE_OK;
}

void ft_sql_result_free(ft_sql_result *result) {
    sqlite3_free(result->cells);
}

/* The gold columns get their partners from left to right. A choice stands only if the two tables
 * agree on the columns paired so far, so the search almost never has to go back. */
typedef struct {
    const ft_sql_result *gold, *predicted;
    bool ordered;
    /* [columns] each. The partners chosen so far come first, then the columns still free. */
    size_t *gold_order, *partners;
} pairing;

/* Of the table that consists of the given columns. A sum ignores the order of rows. */
static uint64_t digest(const ft_sql_result *result, const size_t *columns, size_t count,
                       bool ordered) {
    uint64_t sum = 0;
    for (size_t row = 0; row < result->rows; row++) {
        uint64_t hash = ordered ? ft_random(0, row) : 0;
        for (size_t i = 0; i < count; i++) {
            hash = ft_random(hash, result->cells[row * result->columns + columns[i]]);
        }
        sum += hash;
    }
    return sum;
}

/* Whether a free column before partners[candidate] holds the same cells, and so has been tried. */
static bool repeats_a_choice(const pairing *self, size_t paired, size_t candidate) {
    const uint64_t cells = digest(self->predicted, &self->partners[candidate], 1, true);
    for (size_t i = paired; i < candidate; i++) {
        if (digest(self->predicted, &self->partners[i], 1, true) == cells) {
            return true;
        }
    }
    return false;
}

static void swap(size_t *a, size_t *b) {
    const size_t held = *a;
    *a = *b;
    *b = held;
}

static bool pair_remaining(const pairing *self, size_t paired) {
    if (paired == self->gold->columns) {
        return true;
    }
    const uint64_t wanted = digest(self->gold, self->gold_order, paired + 1, self->ordered);
    for (size_t candidate = paired; candidate < self->gold->columns; candidate++) {
        if (repeats_a_choice(self, paired, candidate)) {
            continue;
        }
        swap(&self->partners[paired], &self->partners[candidate]);
        if (digest(self->predicted, self->partners, paired + 1, self->ordered) == wanted &&
            pair_remaining(self, paired + 1)) {
            return true;
        }
        swap(&self->partners[paired], &self->partners[candidate]);
    }
    return false;
}

int ft_sql_results_agree(const ft_sql_result *gold, const ft_sql_result *predicted, bool ordered,
                         bool *agree) {
    *agree = gold->rows == predicted->rows && gold->columns == predicted->columns;
    if (!*agree || gold->rows == 0) {
        return SQLITE_OK;
    }
    size_t *orders = sqlite3_malloc64(2 * gold->columns * sizeof *orders);
    if (orders == NULL) {
        return SQLITE_NOMEM;
    }
    const pairing self = {gold, predicted, ordered, orders, orders + gold->columns};
    for (size_t column = 0; column < gold->columns; column++) {
        self.gold_order[column] = self.partners[column] = column;
    }
    *agree = pair_remaining(&self, 0);
    sqlite3_free(orders);
    return SQLITE_OK;
}
