/* The engine for bf16 heads of 64 or 128 whose rows are 16-byte aligned, on sm_80 and later. */
#pragma once

#include "cuda/attention/tiles.cuh"

/* Lane a's words[b] changes places with lane b's words[a], within a quad. It turns 16 contiguous
 * bytes of a row into a thread's share of four blocks, and back. */
FT_DEVICE void transpose_quad(uint32_t *words) {
#pragma unroll
    for (int bit = 1; bit < kQuad; bit *= 2) {
        const bool is_upper = quad_lane() & bit;
#pragma unroll
        for (int low = 0; low < kQuad; low++) {
            if ((low & bit) == 0) {
                const uint32_t given = is_upper ? words[low] : words[low + bit];
                const uint32_t taken = __shfl_xor_sync(kAllLanes, given, bit);
                words[low] = is_upper ? taken : words[low];
                words[low + bit] = is_upper ? words[low + bit] : taken;
            }
        }
    }
}

/* A tile in bf16, as the left operand of a product: one word for each 8 x 8 block. */
template <int kRows, int kColumns> struct Fragments {
    uint32_t words[kRows / 8][kColumns / 8];

    FT_DEVICE explicit Fragments(const Tile<kRows, kColumns> &tile) {
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
#pragma unroll
            for (int block = 0; block < kColumns / 8; block++) {
                words[i][block] = pack_bf16(tile.at[i][2 * block], tile.at[i][2 * block + 1]);
            }
        }
    }

    /* Rows that the matrix lacks are zero. */
    FT_DEVICE explicit Fragments(const ft_matrix &rows) {
        for_each_chunk(rows, [](uint32_t *four, const uint4 *chunk, bool is_present) {
            const uint4 loaded = is_present ? *chunk : uint4{};
            memcpy(four, &loaded, sizeof loaded);
        });
        for_each_chunk(rows, [](uint32_t *four, const uint4 *, bool) { transpose_quad(four); });
    }

    FT_DEVICE void move_to(const ft_matrix &rows) {
        for_each_chunk(rows, [](uint32_t *four, uint4 *chunk, bool is_present) {
            transpose_quad(four);
            if (is_present) {
                *chunk = {four[0], four[1], four[2], four[3]};
            }
        });
    }

    /* sums[:, 16 column ..] += this[:, 16 depth ..] * right, where `right` is 16 x 16. */
    template <int kSumColumns>
    FT_DEVICE void multiply_into(Tile<kRows, kSumColumns> &sums, int column, int depth,
                                 const uint32_t (&right)[4]) const {
#pragma unroll
        for (int i = 0; i < kRows / 8; i += 2) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int j = 4 * column + 2 * half;
                multiply_add(&sums.at[i][j], &sums.at[i + 1][j], &words[i][2 * depth],
                             &words[i + 1][2 * depth], &right[2 * half]);
            }
        }
    }

  private:
    template <class Visit> FT_DEVICE void for_each_chunk(const ft_matrix &rows, Visit visit) {
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            uint4 *row = reinterpret_cast<uint4 *>(address_of<uint16_t>(rows, row_of(i), 0));
#pragma unroll
            for (int block = 0; block < kColumns / 8; block += kQuad) {
                visit(&words[i][block], row + block + quad_lane(), row_of(i) < rows.rows);
            }
        }
    }
};

template <int kHeadSize> struct TensorCores {
    static constexpr int kWidth = kHeadSize; /* columns of a head that one block produces */
    static constexpr int kOldestArch = 80;
    static constexpr bool kIsFp32 = false;
    static constexpr bool kWarpsAreIndependent = true; /* products have no barriers */

    /* The most that fits in registers, with two blocks in the 100 KiB of an sm_86. Twice the rows
     * to a warp halve the reads of shared memory for each product. */
    static constexpr int kForwardRows = kHeadSize == 64 ? 32 : 16;
    static constexpr int kKeyStep = kHeadSize == 64 ? 64 : 32;
    static constexpr int kQueryStep = kHeadSize == 64 ? 64 : 16;

    template <int kRows> using Resident = Fragments<kRows, kHeadSize>;

    template <int kRows>
    static FT_DEVICE void store(const ft_matrix &rows, const Tile<kRows, kWidth> &tile) {
        Fragments<kRows, kWidth>(tile).move_to(rows);
    }

    /* This thread's share of the dot product of its i-th row in `left` and in `right`. */
    template <int kRows>
    static FT_DEVICE float partial_dot(const Resident<kRows> &left, const Resident<kRows> &right,
                                       int i) {
        float dot = 0.0F;
#pragma unroll
        for (int block = 0; block < kHeadSize / 8; block++) {
            dot = fmaf(low_bf16(left.words[i][block]), low_bf16(right.words[i][block]), dot);
            dot = fmaf(high_bf16(left.words[i][block]), high_bf16(right.words[i][block]), dot);
        }
        return dot;
    }

    /* Rows that pass through shared memory, kStep at a time. Row r keeps its 16-byte chunk c at
     * place c ^ (r % 8), so that the eight rows of a block lie in different banks. */
    template <int kStep> class Stream {
        static constexpr int kChunks = kHeadSize / 8;
        static constexpr int kRowBytes = kChunks * sizeof(uint4);

      public:
        using Buffers = uint4[2][kStep][kChunks];

        FT_DEVICE Stream(Buffers &buffers, const ft_matrix &rows) : buffers(buffers), rows(rows) {
        }

        /* Rows past the end become zero: they meet zero weights, but 0 * NaN is NaN. */
        FT_DEVICE void prefetch(int first) const {
            constexpr int kRowsAtOnce = kAttentionThreads / kChunks;
            const int chunk = threadIdx.x % kChunks;
            const int own_row = threadIdx.x / kChunks;
            const int count = rows.rows;
            const uint32_t stride = rows.stride;
            const uint16_t *column = static_cast<const uint16_t *>(rows.data) + 8 * chunk;
#pragma unroll
            for (int pass = 0; pass < kStep; pass += kRowsAtOnce) {
                const int row = first + pass + own_row;
                const uint32_t valid_row = min(row, count - 1);
                start_copy(&buffers[buffer_of<kStep>(first)][pass + own_row][chunk ^ own_row % 8],
                           column + uint64_t{valid_row} * stride, row < count);
            }
        }

        /* scores += resident * transpose(the rows from `first`) */
        template <int kRows>
        FT_DEVICE void add_scores(Tile<kRows, kStep> &scores, const Resident<kRows> &resident,
                                  int first) const {
            const int lane = lane_index();
#pragma unroll
            for (int depth = 0; depth < kHeadSize / 16; depth++) {
                const uint32_t start = locate(first, lane % 8 + lane / 16 * 8, lane / 8 % 2, depth);
#pragma unroll
                for (int column = 0; column < kStep / 16; column++) {
                    uint32_t blocks[4];
                    load_blocks(blocks, start + 16 * column * kRowBytes);
                    resident.multiply_into(scores, column, depth, blocks);
                }
            }
        }

        /* sums += weights * (the rows from `first`) */
        template <int kRows>
        FT_DEVICE void add_weighted(Tile<kRows, kWidth> &sums, const Tile<kRows, kStep> &weights,
                                    int first) const {
            const Fragments<kRows, kStep> rounded(weights);
            const int lane = lane_index();
#pragma unroll
            for (int depth = 0; depth < kStep / 16; depth++) {
#pragma unroll
                for (int column = 0; column < kWidth / 16; column++) {
                    uint32_t blocks[4];
                    load_blocks_transposed(blocks, locate(first, lane % 16, lane / 16, column) +
                                                       16 * depth * kRowBytes);
                    rounded.multiply_into(sums, column, depth, blocks);
                }
            }
        }

      private:
        /* Where chunk 2 * pair + half of a row lies. */
        FT_DEVICE uint32_t locate(int first, int row, int half, int pair) const {
            const uint32_t in_first_pair = row * kRowBytes + (half ^ row % 8) * sizeof(uint4);
            return shared_address(buffers[buffer_of<kStep>(first)]) +
                   (in_first_pair ^ 2 * pair * static_cast<uint32_t>(sizeof(uint4)));
        }

        Buffers &buffers;
        ft_matrix rows;
    };
};
