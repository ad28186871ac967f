#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "quotes.h"
#include "support/test.h"
#include "weights/formats/safetensors.h"

#define TENSOR(name, type, shape, offsets)                                                         \
    "'" name "': {'dtype': '" type "', 'shape': [" shape "], 'data_offsets': [" offsets "]}"

static const char zeros[64];

static ft_path write_raw(const char *name, const char *header, const void *data, size_t size) {
    const ft_path path = scratch_file(name, "");
    const uint64_t length = strlen(header);
    FILE *file = fopen(path.text, "wb");
    REQUIRE(file != NULL);
    fwrite(&length, sizeof length, 1, file);
    fputs(json(header).text, file);
    fwrite(data, 1, size, file);
    REQUIRE(fclose(file) == 0);
    return path;
}

static ft_weights *open_weights(const char *folder) {
    ft_weights *weights = NULL;
    ft_error error;
    REQUIRE_OK(ft_weights_open(scratch_path(folder).text, &weights, &error), error);
    return weights;
}

static void expect_refusal(const char *folder, const char *part) {
    ft_weights *weights = NULL;
    ft_error error = {""};
    CU_ASSERT(ft_weights_open(scratch_path(folder).text, &weights, &error) == FT_BAD_INPUT);
    EXPECT_CONTAINS(error.message, folder);
    EXPECT_CONTAINS(error.message, part);
    ft_weights_close(weights);
}

static ft_weights_writer *start_writing(const char *name, ft_shape shape) {
    ft_weights_writer *writer = NULL;
    ft_error error;
    REQUIRE_OK(ft_weights_writer_create(scratch_file(name, "old").text, &writer, &error), error);
    REQUIRE_OK(ft_weights_writer_declare(writer, "matrix", shape, &error), error);
    return writer;
}

static void written_tensors_read_back_in_any_range(void) {
    static const float values[] = {1, 2, 3, 4, 5, 6, 7, 8};
    ft_weights_writer *writer = start_writing("own/model.safetensors", (ft_shape){2, {2, 3}});
    ft_error error;
    REQUIRE_OK(ft_weights_writer_declare(writer, "bias", (ft_shape){1, {2}}, &error), error);
    REQUIRE_OK(ft_weights_writer_append(writer, values, 5, &error), error);
    REQUIRE_OK(ft_weights_writer_append(writer, values + 5, 3, &error), error);
    REQUIRE_OK(ft_weights_writer_commit(writer, &error), error);
    ft_weights_writer_free(writer);

    ft_weights *weights = open_weights("own");
    const ft_stored_tensor *matrix = NULL;
    float read[3];
    REQUIRE_OK(ft_weights_require(weights, "matrix", (ft_shape){2, {2, 3}}, &matrix, &error),
               error);
    CU_ASSERT(matrix->begin % 8 == 0);
    REQUIRE_OK(ft_weights_read(weights, matrix, 2, 3, read, &error), error);
    CU_ASSERT(read[0] == 3 && read[1] == 4 && read[2] == 5);
    REQUIRE_OK(ft_weights_read(weights, ft_weights_find(weights, "bias"), 0, 2, read, &error),
               error);
    CU_ASSERT(read[0] == 7 && read[1] == 8);

    CU_ASSERT(ft_weights_require(weights, "matrix", (ft_shape){2, {3, 2}}, &matrix, &error) ==
              FT_BAD_INPUT);
    EXPECT_CONTAINS(error.message, "shape [2, 3], but the config calls for [3, 2]");
    CU_ASSERT(ft_weights_require(weights, "head", (ft_shape){0}, &matrix, &error) == FT_BAD_INPUT);
    EXPECT_CONTAINS(error.message, "lack head");
    ft_weights_close(weights);
}

static void a_failed_write_keeps_the_old_file(void) {
    static const float values[16384];
    ft_weights_writer *writer = start_writing("full/model.safetensors", (ft_shape){1, {16384}});
    struct rlimit usual;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max}) == 0);
    ft_error error = {""};
    const ft_status status = ft_weights_writer_append(writer, values, FT_COUNT(values), &error);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    ft_weights_writer_free(writer);
    CU_ASSERT(status == FT_FAILED);
    EXPECT_CONTAINS(error.message, "cannot write");

    char *kept = NULL;
    size_t size = 0;
    REQUIRE_OK(ft_read_file(scratch_path("full/model.safetensors").text, 100, &kept, &size, &error),
               error);
    CU_ASSERT_STRING_EQUAL(kept, "old");
    free(kept);
}

/* A 16-bit float by its definition. */
static double value_of(unsigned bits, int fraction_bits) {
    const int top = (1 << (15 - fraction_bits)) - 1, bias = top / 2;
    const int exponent = (int)(bits >> fraction_bits) & top;
    const double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    double magnitude = ldexp(1 + fraction, exponent - bias);
    if (exponent == 0) {
        magnitude = ldexp(fraction, 1 - bias);
    } else if (exponent == top) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    }
    return bits >> 15 ? -magnitude : magnitude;
}

static void every_16_bit_value_widens_exactly(void) {
    enum { ALL = 65536 };
    static uint16_t stored[2 * ALL];
    static float read[ALL];
    for (size_t i = 0; i < FT_COUNT(stored); i++) {
        stored[i] = (uint16_t)i;
    }
    write_raw("halves/model.safetensors",
              "{" TENSOR("f16", "F16", "65536", "0, 131072") "," TENSOR("bf16", "BF16", "65536",
                                                                        "131072, 262144") "}",
              stored, sizeof stored);
    ft_weights *weights = open_weights("halves");
    for (int brain = 0; brain < 2; brain++) {
        const ft_stored_tensor *tensor = ft_weights_find(weights, brain ? "bf16" : "f16");
        ft_error error;
        REQUIRE_OK(ft_weights_read(weights, tensor, 0, 3, read, &error), error);
        REQUIRE_OK(ft_weights_read(weights, tensor, 3, ALL - 3, read + 3, &error), error);
        int wrong = 0;
        for (unsigned bits = 0; bits < ALL; bits++) {
            const double expected = value_of(bits, brain ? 7 : 10);
            wrong += isnan(expected) ? !isnan(read[bits]) : read[bits] != expected;
        }
        EXPECT(wrong == 0, "%d values of %s are wrong", wrong, tensor->name);
    }
    ft_weights_close(weights);
}

static void damaged_headers_are_refused(void) {
    static const struct {
        const char *header;
        size_t data_size;
        const char *message;
    } cases[] = {
        {"{" TENSOR("a", "F32", "2", "0, 8") "}", 7, "truncated"},
        {"{" TENSOR("a", "F32", "2", "0, 8") "}", 9, "too long"},
        {"{" TENSOR("a", "F32", "3", "0, 8") "}", 8, "does not match its size"},
        {"{" TENSOR("a", "F32", "2", "8, 0") "}", 8, "does not match its size"},
        {"{" TENSOR("a", "F32", "4294967296, 4294967296", "0, 0") "}", 0,
         "does not match its size"},
        {"{" TENSOR("a", "F32", "-2", "0, 8") "}", 8, "lacks a valid"},
        {"{" TENSOR("a", "F32", "2", "0, 99999999999999999999") "}", 8, "damaged"},
        {"{" TENSOR("a", "F7", "2", "0, 8") "}", 8, "unknown type F7"},
        {"{" TENSOR("a", "F32", "2", "0, 8") "," TENSOR("b", "F32", "2", "4, 12") "}", 12,
         "b overlaps"},
        {"{" TENSOR("a", "F32", "1", "0, 4") "," TENSOR("a", "F32", "1", "4, 8") "}", 8,
         "follows a gap"},
        {"{'a': null}", 0, "lacks a valid"},
        {"{'__metadata__': {}}", 0, "holds no tensors"},
        {"[1, 2]", 0, "no JSON object"},
    };
    for (size_t i = 0; i < FT_COUNT(cases); i++) {
        write_raw("damaged/model.safetensors", cases[i].header, zeros, cases[i].data_size);
        expect_refusal("damaged", cases[i].message);
    }
    scratch_file("damaged/model.safetensors", "<!DOCTYPE html>");
    expect_refusal("damaged", "not a safetensors file");
    scratch_file("damaged/model.safetensors", "version https://git-lfs");
    expect_refusal("damaged", "git lfs pull");
}

static void truncation_is_noticed_at_every_length(void) {
    const ft_path path =
        write_raw("cut/model.safetensors", "{" TENSOR("a", "F32", "2", "0, 8") "}", zeros, 8);
    ft_weights *weights = open_weights("cut");
    const ft_stored_tensor *tensor = ft_weights_find(weights, "a");
    for (int64_t size = tensor->end - 1; size >= 0; size--) {
        REQUIRE(truncate(path.text, size) == 0);
        expect_refusal("cut", "truncated");
        float values[2];
        ft_error error;
        CU_ASSERT(ft_weights_read(weights, tensor, 0, 2, values, &error) == FT_BAD_INPUT);
    }
    ft_weights_close(weights);
}

static void shards_are_joined_and_checked(void) {
    static const char index[] = "sharded/model.safetensors.index.json";
    const float value = 5;
    scratch_file(index, json("{'weight_map': {'a': 'one', 'b': 'two', 'ids': 'one'}}").text);
    write_raw("sharded/one",
              "{'__metadata__': {}," TENSOR("a", "F32", "0", "0, 0") "," TENSOR("ids", "I64", "1",
                                                                                "0, 8") "}",
              zeros, 8);
    expect_refusal("sharded", "two: No such file");
    write_raw("sharded/two", "{" TENSOR("a", "F32", "", "0, 4") "}", &value, sizeof value);
    expect_refusal("sharded", "a is in both");

    write_raw("sharded/two", "{" TENSOR("b", "F32", "", "0, 4") "}", &value, sizeof value);
    ft_weights *weights = open_weights("sharded");
    const ft_stored_tensor *ids = NULL;
    float read = 0;
    size_t count = 0;
    ft_error error;
    REQUIRE_OK(ft_weights_read(weights, &ft_weights_list(weights, &count)[1], 0, 1, &read, &error),
               error);
    CU_ASSERT(count == 3 && read == value);
    CU_ASSERT(ft_weights_require(weights, "ids", (ft_shape){1, {1}}, &ids, &error) == FT_BAD_INPUT);
    EXPECT_CONTAINS(error.message, "ids as I64");
    ft_weights_close(weights);

    scratch_file(index, json("{'weight_map': {'a': '../one'}}").text);
    expect_refusal("sharded", "beside the index");
    scratch_file(index, json("{'weight_map': {'a': null}}").text);
    expect_refusal("sharded", "beside the index");
    scratch_file(index, "{}");
    expect_refusal("sharded", "weight_map");
}

static void a_folder_without_weights_gets_a_remedy(void) {
    scratch_file("bare/config.json", "{}");
    expect_refusal("bare", "config_name");
    scratch_file("bare/tf_model.h5", "");
    expect_refusal("bare", "from_tf");
}

TEST_MAIN(TEST(written_tensors_read_back_in_any_range), TEST(a_failed_write_keeps_the_old_file),
          TEST(every_16_bit_value_widens_exactly), TEST(damaged_headers_are_refused),
          TEST(truncation_is_noticed_at_every_length), TEST(shards_are_joined_and_checked),
          TEST(a_folder_without_weights_gets_a_remedy))
