/* What the kernels cost, by the simulator's counters. docs/cuda.md has the table that this prints.
 *
 * Traffic is the 32-byte sectors that warps ask for, as if there were no cache: a value that two
 * warps read counts twice, and so does a sector that two instructions each fill half of. The
 * minimum is each operand read or written once. Values play no part, so operands are zero. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "cuda/fixture.h"

#define COUNTERS_VARIABLE "FT_TEST_COUNTERS"
#define COUNTED() (ON_GPU("--counters '%s'", counters_path()) && start_counting())

enum { SECTOR_BYTES = 32, TENTH_DROPPED = 6554 };
static const double ALLOWED_EXCESS = 1.15;

typedef struct {
    int64_t sectors, bank_conflicts, local_bytes, shared_bytes, products;
} counts;

static const char *counters_path(void) {
    if (getenv(COUNTERS_VARIABLE) == NULL) {
        setenv(COUNTERS_VARIABLE, scratch_file("counters.jsonl", "").text, 1);
    }
    return getenv(COUNTERS_VARIABLE);
}

static bool start_counting(void) {
    open_device();
    give_scratch(4 * FT_MIB);
    printf("\n");
    return true;
}

static int64_t field(json_object *record, const char *name) {
    json_object *value = json_object_object_get(record, name);
    REQUIRE(value != NULL);
    return json_object_get_int64(value);
}

static void add_launch(counts *total, json_object *record) {
    total->sectors += field(record, "global_read_sectors") + field(record, "global_write_sectors");
    total->bank_conflicts += field(record, "bank_conflicts");
    total->local_bytes += field(record, "local_bytes");
    total->shared_bytes += field(record, "shared_bytes");
    total->products +=
        json_object_get_int64(json_object_object_get(json_object_object_get(record, "mix"), "mma"));
}

/* Over the launches since the last call, none of which may have had to load its kernel. */
static counts take_counts(size_t used_bytes_before) {
    finish_work();
    CU_ASSERT_EQUAL(memory_now().used_bytes, used_bytes_before);
    char *text = NULL;
    size_t size = 0;
    ft_error error;
    REQUIRE_OK(ft_read_file(counters_path(), FT_MIB, &text, &size, &error), error);
    REQUIRE(size > 0 && truncate(counters_path(), 0) == 0);
    counts total = {0};
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        json_object *record = NULL;
        REQUIRE_OK(ft_json_parse_object(line, strlen(line), "counters", &record, &error), error);
        add_launch(&total, record);
        json_object_put(record);
    }
    free(text);
    CU_ASSERT_EQUAL(total.local_bytes, 0);
    return total;
}

static const char *type_name(ft_dtype type) {
    return type == FT_BF16 ? "bf16" : "fp32";
}

static void check_traffic(const char *name, ft_dtype type, int64_t minimum, counts seen) {
    const int64_t moved = seen.sectors * SECTOR_BYTES;
    const double ratio = (double)moved / (double)minimum;
    printf("| %s | %s | %lld | %lld | %.3f |\n", name, type_name(type), (long long)minimum,
           (long long)moved, ratio);
    EXPECT(ratio >= 1 && ratio <= ALLOWED_EXCESS, "%s in %s moves %.3f times its minimum", name,
           type_name(type), ratio);
}

/* `call` must only launch: its operands exist already. */
#define EXPECT_TRAFFIC(name, type, minimum, call)                                                  \
    do {                                                                                           \
        const size_t used = memory_now().used_bytes;                                               \
        (call);                                                                                    \
        check_traffic((name), (type), (minimum), take_counts(used));                               \
    } while (0)

static int64_t bytes_of(ft_matrix matrix) {
    return matrix.rows * matrix.columns * (int64_t)ft_dtype_bytes(matrix.type);
}

static float *new_floats(int64_t count) {
    return new_matrix(FT_F32, 1, count).data;
}

static ft_dropout new_dropout(int64_t rows) {
    return (ft_dropout){filled_block(rows * sizeof(uint32_t), 1), .threshold = TENTH_DROPPED};
}

/* ---- Memory-bound kernels ------------------------------------------------------------------ */

/* The fewest rows that give each block eight. With more, the excess only falls. */
static void count_norms(ft_dtype type) {
    enum { ROWS = 1024, WIDTH = 512 };
    const ft_matrix sum = new_matrix(FT_F32, ROWS, WIDTH);
    const ft_matrix normed = new_matrix(type, ROWS, WIDTH);
    const ft_norm forward = {sum, normed, new_dropout(ROWS), sum, new_floats(WIDTH), 1, normed};
    EXPECT_TRAFFIC("norm", type, 2 * bytes_of(sum) + 2 * bytes_of(normed),
                   backend->norm(device, &forward));
    const ft_norm again = {
        .residual = sum, .weight = forward.weight, .epsilon = 1, .normed = normed};
    EXPECT_TRAFFIC("norm, no branch", type, bytes_of(sum) + bytes_of(normed),
                   backend->norm(device, &again));
    const ft_norm_backward backward = {
        .sum = sum,
        .weight = forward.weight,
        .epsilon = 1,
        .normed = normed,
        .sum_gradient = new_matrix(FT_F32, ROWS, WIDTH),
        .accumulate = true,
        .weight_gradient = new_floats(WIDTH),
        .dropout = forward.dropout,
        .branch_gradient = new_matrix(type, ROWS, WIDTH),
    };
    EXPECT_TRAFFIC("norm_backward", type, 3 * bytes_of(sum) + 3 * bytes_of(normed),
                   backend->norm_backward(device, &backward));
}

static void count_activations(ft_dtype type, bool gated) {
    enum { ROWS = 16, WIDTH = 2048 };
    const ft_activation op = {gated ? FT_GELU_TANH : FT_RELU, gated,
                              new_matrix(type, ROWS, gated ? 2 * WIDTH : WIDTH),
                              new_matrix(type, ROWS, WIDTH), new_dropout(ROWS)};
    const int64_t both = bytes_of(op.hidden) + bytes_of(op.output);
    EXPECT_TRAFFIC(gated ? "activation, gated" : "activation", type, both,
                   backend->activation(device, &op));
    EXPECT_TRAFFIC(gated ? "activation_backward, gated" : "activation_backward", type, 2 * both,
                   backend->activation_backward(device, &op));
}

/* Every row has an id of its own going forward, and shares it with three others going back. */
static void count_embeddings(ft_dtype type) {
    enum { ROWS = 64, GROUPS = 16, REPEATS = ROWS / GROUPS, WIDTH = 512 };
    int32_t ids[ROWS], counting[ROWS], starts[GROUPS + 1] = {0};
    for (int32_t row = 0; row < ROWS; row++) {
        ids[row] = row / REPEATS;
        counting[row] = row;
        starts[ids[row] + 1] = row + 1;
    }
    const int32_t *each_row = uploaded(counting, sizeof counting);
    const ft_matrix rows = new_matrix(type, ROWS, WIDTH);
    const ft_embed forward = {new_matrix(type, ROWS, WIDTH), rows, {.ids = each_row}};
    EXPECT_TRAFFIC("embed", type, 2 * bytes_of(rows), backend->embed(device, &forward));
    const ft_embed backward = {
        new_matrix(FT_F32, GROUPS, WIDTH),
        rows,
        {uploaded(ids, sizeof ids), each_row, uploaded(starts, sizeof starts), GROUPS}};
    EXPECT_TRAFFIC("embed_backward", type, bytes_of(rows) + 2 * bytes_of(backward.table),
                   backend->embed_backward(device, &backward));
}

static void count_cast_and_loss(ft_dtype type) {
    enum { ROWS = 4, VOCABULARY = 32128 };
    const ft_cast cast = {new_matrix(FT_F32, ROWS, VOCABULARY), new_matrix(type, ROWS, VOCABULARY),
                          new_dropout(ROWS)};
    const int64_t both = bytes_of(cast.input) + bytes_of(cast.output);
    EXPECT_TRAFFIC("cast", type, both, backend->cast(device, &cast));
    const ft_cross_entropy loss = {cast.input,  filled_block(ROWS * sizeof(int32_t), 0), 0.1F, 1,
                                   cast.output, filled_block(sizeof(double), 0)};
    EXPECT_TRAFFIC("cross_entropy", type, both, backend->cross_entropy(device, &loss));
}

/* Adafactor cannot step before it has seen the whole gradient, so its minimum reads that twice. */
static void count_update(ft_dtype type) {
    enum { ROWS = 128, COLUMNS = 1024, COUNT = ROWS * COLUMNS };
    const int64_t bytes = COUNT * sizeof(float);
    const int64_t copy_bytes = type == FT_BF16 ? bytes / 2 : 0;
    const ft_trained_tensor tensor = {
        ROWS,
        COLUMNS,
        new_floats(COUNT),
        type == FT_BF16 ? filled_block(copy_bytes, 0) : NULL,
        new_floats(COUNT),
        .state = {new_floats(COUNT), new_floats(COUNT)},
    };
    const ft_update update = {&tensor, 1, 1, 1, 1e-3, 0.9, 0.999, 1e-8};
    EXPECT_TRAFFIC("adamw", type, 7 * bytes + copy_bytes, backend->adamw(device, &update));
    EXPECT_TRAFFIC("adafactor", type, 4 * bytes + copy_bytes, backend->adafactor(device, &update));
    if (type == FT_F32) {
        double *sum = filled_block(sizeof *sum, 0);
        EXPECT_TRAFFIC("sum_squares", type, bytes,
                       backend->sum_squares(device, tensor.gradient, COUNT, sum));
    }
}

static void memory_bound_kernels_move_little_more_than_they_must(void) {
    if (COUNTED()) {
        for (ft_dtype type = FT_F32; type <= FT_BF16; type++) {
            count_norms(type);
            count_activations(type, false);
            count_activations(type, true);
            count_embeddings(type);
            count_cast_and_loss(type);
            count_update(type);
        }
    }
}

/* ---- Attention ----------------------------------------------------------------------------- */

static void check_banks(const char *pass, const ft_attention *op, counts seen) {
    printf("| %s | %s | %d | %lld | %lld | %lld |\n", pass, type_name(op->query.type),
           op->head_size, (long long)seen.products, (long long)seen.shared_bytes,
           (long long)seen.bank_conflicts);
    CU_ASSERT(seen.shared_bytes > 0);
    CU_ASSERT_EQUAL(seen.bank_conflicts, 0);
    CU_ASSERT_EQUAL(seen.products > 0,
                    op->query.type == FT_BF16 && strcmp(FT_SIMULATED_ARCH, "sm_75") != 0);
}

/* Long enough for near and distant tiles, with everything on. */
static void count_attention(ft_dtype type, int32_t head_size) {
    enum { LENGTH = 256, REACH = 128, ENTRIES = 2 * REACH + 1 };
    const ft_packing packing = {uploaded((int32_t[]){0, LENGTH}, 2 * sizeof(int32_t)), 1, LENGTH,
                                LENGTH};
    const ft_matrix input = new_matrix(type, LENGTH, head_size);
    const ft_attention_backward op = {
        .forward = {1, head_size, packing, packing, false, input, input, input, new_floats(ENTRIES),
                    REACH, new_dropout(LENGTH), new_matrix(type, LENGTH, head_size),
                    new_floats(LENGTH)},
        .context_gradient = input,
        .query_gradient = new_matrix(type, LENGTH, head_size),
        .key_gradient = new_matrix(type, LENGTH, head_size),
        .value_gradient = new_matrix(type, LENGTH, head_size),
        .bias_gradient = new_floats(ENTRIES),
    };
    const size_t used = memory_now().used_bytes;
    backend->attention(device, &op.forward);
    check_banks("forward", &op.forward, take_counts(used));
    backend->attention_backward(device, &op);
    check_banks("backward", &op.forward, take_counts(used));
}

static void attention_has_no_bank_conflicts(void) {
    if (COUNTED()) {
        count_attention(FT_BF16, 64);
        count_attention(FT_BF16, 128);
        count_attention(FT_F32, 64);
    }
}

TEST_MAIN(TEST(memory_bound_kernels_move_little_more_than_they_must),
          TEST(attention_has_no_bank_conflicts))
