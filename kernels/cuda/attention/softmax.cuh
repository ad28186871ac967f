/* Masking, and a softmax that sees each row a tile at a time. */
#pragma once

#include "cuda/attention/tiles.cuh"

constexpr float kLog2E = 1.4426950409F;

/* exp(score - base). T5's scores run into the hundreds, where rounding base * log2(e) costs five
 * digits of the result: nothing in bf16, which so saves an instruction on every score. */
template <bool kIsFp32> FT_DEVICE float exp_below(float score, float base) {
    return fast_exp2(kIsFp32 ? (score - base) * kLog2E : fmaf(score, kLog2E, -base * kLog2E));
}

/* Sets to -inf the scores past the streamed side's end, and those of a key after its query. Only
 * tiles on one of these two edges pay for it. */
template <Orientation kOrientation, int kRows, int kColumns>
FT_DEVICE void hide_unseen(Tile<kRows, kColumns> &scores, const Work &work, int first_column,
                           bool causal) {
    const int columns_left = work.streamed.count - first_column;
    const int diagonal = work.warp_first - first_column; /* the column where it meets row 0 */
    const bool crosses =
        kOrientation == kQueryRows ? diagonal < kColumns - 1 : diagonal > 1 - kRows;
    if (columns_left >= kColumns && !(causal && crosses)) {
        return;
    }
    scores.for_each([&](float &score, int i, int j) {
        const int own = diagonal + row_of(i);
        const int first = causal && kOrientation == kKeyRows ? own : 0;
        const int end =
            causal && kOrientation == kQueryRows ? min(own + 1, columns_left) : columns_left;
        const int column = column_of(j);
        score = column < end && (kOrientation == kQueryRows || column >= first) ? score : -INFINITY;
    });
}

/* Every row sees its sequence's first key, so the first tile makes each maximum finite. */
template <int kRows, bool kIsFp32> class OnlineSoftmax {
  public:
    FT_DEVICE OnlineSoftmax() {
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            largest[i] = -INFINITY;
            sum[i] = 0.0F;
        }
    }

    /* Turns scores into weights relative to the largest so far, and brings what earlier weights
     * have added to `context` onto the same footing. */
    template <int kColumns, int kWidth>
    FT_DEVICE void absorb(Tile<kRows, kColumns> &scores, Tile<kRows, kWidth> &context) {
        float correction[kRows / 8];
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            float top = largest[i];
#pragma unroll
            for (int j = 0; j < scores.kOwnColumns; j++) {
                top = fmaxf(top, scores.at[i][j]);
            }
            top = reduce_lanes<Maximum, kQuad>(top);
            correction[i] = exp_below<true>(largest[i], top);
            largest[i] = top;
            sum[i] *= correction[i];
        }
        context.for_each([&](float &value, int i, int) { value *= correction[i]; });
        scores.for_each([&](float &score, int i, int) {
            score = exp_below<kIsFp32>(score, largest[i]);
            sum[i] += score;
        });
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            compute_now(sum[i]); /* left until after dropout, it keeps two copies of the tile */
        }
    }

    /* Divides the context by each row's sum, and multiplies it by `scale`. */
    template <int kWidth> FT_DEVICE void finish(Tile<kRows, kWidth> &context, float scale) {
        float factor[kRows / 8];
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            sum[i] = reduce_lanes<Sum, kQuad>(sum[i]);
            factor[i] = __fdividef(scale, sum[i]);
        }
        context.for_each([&](float &value, int i, int) { value *= factor[i]; });
    }

    /* After `finish`. */
    FT_DEVICE float log_sum(int i) const {
        return largest[i] + logf(sum[i]);
    }

  private:
    float largest[kRows / 8];
    float sum[kRows / 8]; /* this thread's share, until `finish` */
};
