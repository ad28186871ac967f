/* Attention's forward pass: queries are resident, and keys and values stream past. */
#pragma once

#include "cuda/attention/bias.cuh"
#include "cuda/attention/dropout.cuh"
#include "cuda/attention/softmax.cuh"

/* Keys and values on their way through shared memory. */
template <class Engine> struct KeysAndValues {
    static constexpr int kStep = Engine::kKeyStep;
    using Stream = typename Engine::template Stream<kStep>;

    struct Buffers {
        typename Stream::Buffers keys, values;
    };

    Stream keys, values;
    int end; /* of the keys that any query of the block sees */

    FT_DEVICE KeysAndValues(const ft_attention &op, const Work &work, int block_rows,
                            Buffers &buffers)
        : keys(buffers.keys, head_view(op, op.key, work.streamed)),
          values(buffers.values, head_view(op, op.value, work.streamed)),
          end(op.causal ? min(work.streamed.count, work.block_first + block_rows)
                        : work.streamed.count) {
        prefetch(0);
    }

    FT_DEVICE void prefetch(int first) {
        keys.prefetch(first);
        values.prefetch(first);
    }

    template <class Visit> FT_DEVICE void for_each(Visit visit) {
        for_each_step<kStep>(
            0, end, [&](int first) { prefetch(first); }, visit);
    }
};

/* Whether this thread is the one to write what is known once per query. */
FT_DEVICE bool speaks_for_row(int i, RowSpan rows) {
    return row_of(i) < rows.count && quad_lane() == 0 && blockIdx.z == 0;
}

template <class Engine> FT_DEVICE void attend(const ft_attention &op) {
    constexpr int kRows = Engine::kForwardRows;
    constexpr int kStep = Engine::kKeyStep;
    const Work work = find_work<kRows>(op.queries, op.query.rows, op.keys);
    const RowSpan rows = work.warp_rows();
    Tile<kRows, Engine::kWidth> context = {};

    if (!work.is_idle()) {
        auto &shared = SharedMemory<typename KeysAndValues<Engine>::Buffers>::get();
        KeysAndValues<Engine> stream(op, work, kAttentionWarps * kRows, shared);
        typename Engine::template Resident<kRows> queries(head_view(op, op.query, rows));
        const Bias bias(op, kQueryRows, shared.tables());
        const TileDropout dropout(op.dropout);
        uint32_t hash_keys[kRows / 8];
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            hash_keys[i] = query_hash_key(op.dropout, rows.first + min(row_of(i), rows.count - 1));
        }
        OnlineSoftmax<kRows, Engine::kIsFp32> softmax;

        stream.for_each([&](int first) {
            const bool sees_none =
                rows.count <= 0 || (op.causal && first >= work.warp_first + kRows);
            if (Engine::kWarpsAreIndependent && sees_none) {
                return;
            }
            Tile<kRows, kStep> scores = bias.tile<kRows, kStep>(first - work.warp_first);
            stream.keys.add_scores(scores, queries, first);
            hide_unseen<kQueryRows>(scores, work, first, op.causal);
            softmax.absorb(scores, context);
            dropout.for_each<kQueryRows>(
                scores, first, [&](int i) { return hash_keys[i]; },
                [&](int i, int j, bool is_kept) {
                    scores.at[i][j] = is_kept ? scores.at[i][j] : 0;
                });
            stream.values.add_weighted(context, scores, first);
        });

        softmax.finish(context, dropout.scale());
        float *log_sums = op.log_sums + head_index() * op.query.rows + rows.first;
#pragma unroll
        for (int i = 0; i < kRows / 8; i++) {
            if (speaks_for_row(i, rows)) {
                log_sums[row_of(i)] = softmax.log_sum(i);
            }
        }
    }
    Engine::store(head_view(op, op.context, rows), context);
}
