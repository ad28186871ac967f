/* Attention's backward pass. With P the softmax, D the dropout factors and dO the context's
 * gradient:
 *
 *     dP = dO V'        dS = P * (D * dP - delta)        delta = row sums of dO * O
 *     dQ = dS K         dK = dS' Q         dV = (D * P)' dO         dBias = diagonal sums of dS
 *
 * dQ sums over keys, and dK and dV over queries. One kernel for all three would need atomics, whose
 * order changes from run to run. So there are two, each of which owns its results and recomputes
 * the scores: seven products instead of five, and no fp32 copy of dQ to clear, add to and round. */
#pragma once

#include "cuda/attention/forward.cuh"

constexpr int kBackwardRows = FT_BACKWARD_TILE_ROWS / kAttentionWarps;

/* What the scores of one query need. The first kernel works it out, and leaves it for the second.
 */
struct alignas(16) QueryRecord {
    float log_sum;
    float delta;
    uint32_t hash_key;
    uint32_t unused;
};
static_assert(sizeof(QueryRecord) == FT_QUERY_RECORD_BYTES);

struct BackwardScratch {
    QueryRecord *records; /* [heads, query rows] */
    float *bias_partials; /* [blocks, 2 * reach + 1, heads], or NULL */
};

/* Turns scores into D * P without the scale, and dP into dS. record(n) is the thread's n-th query.
 */
template <class Engine, Orientation kOrientation, int kStep, class Record>
FT_DEVICE void
differentiate_softmax(Tile<kBackwardRows, kStep> &scores, Tile<kBackwardRows, kStep> &gradients,
                      const TileDropout &dropout, float scale, int first_key, Record record) {
    dropout.for_each<kOrientation>(
        scores, first_key, [&](int query) { return record(query).hash_key; },
        [&](int i, int j, bool is_kept) {
            const QueryRecord query = record(kOrientation == kQueryRows ? i : j);
            const float weight = exp_below<Engine::kIsFp32>(scores.at[i][j], query.log_sum);
            float &gradient = gradients.at[i][j];
            gradient = weight * fmaf(is_kept ? gradient : 0.0F, scale, -query.delta);
            scores.at[i][j] = is_kept ? weight : 0.0F;
        });
}

/* ---- Queries and the bias ------------------------------------------------------------------ */

template <class Engine> struct QueryBuffers {
    typename KeysAndValues<Engine>::Buffers streamed;
    typename BiasGradient<Engine::kKeyStep>::Folded folded;
};

/* Rows past the sequence's end get weights of zero, and so add nothing to the bias gradient. */
template <class Engine, class Resident>
FT_DEVICE void make_records(const ft_attention &op, RowSpan rows, const Resident &context_gradient,
                            QueryRecord (&records)[kBackwardRows / 8], QueryRecord *all_records) {
    const Resident context(head_view(op, op.context, rows));
#pragma unroll
    for (int i = 0; i < kBackwardRows / 8; i++) {
        const int row = rows.first + row_of(i);
        const int64_t index = head_index() * op.query.rows + row;
        const float delta =
            reduce_lanes<Sum, kQuad>(Engine::partial_dot(context_gradient, context, i));
        records[i] = {INFINITY};
        if (row_of(i) < rows.count) {
            records[i] = {op.log_sums[index], delta, query_hash_key(op.dropout, row)};
        }
        if (speaks_for_row(i, rows)) {
            all_records[index] = records[i];
        }
    }
}

template <class Engine>
FT_DEVICE void differentiate_queries(const ft_attention_backward &backward,
                                     const BackwardScratch &scratch) {
    constexpr int kRows = kBackwardRows;
    constexpr int kStep = Engine::kKeyStep;
    using Resident = typename Engine::template Resident<kRows>;
    const ft_attention &op = backward.forward;
    const Work work = find_work<kRows>(op.queries, op.query.rows, op.keys);
    const RowSpan rows = work.warp_rows();
    const bool trains_bias = scratch.bias_partials != nullptr && blockIdx.z == 0;
    const int entries = 2 * op.reach + 1;
    const int64_t own_partial = int64_t{blockIdx.x} * entries * op.heads + head_index();
    Tile<kRows, Engine::kWidth> query_gradient = {};

    if (!work.is_idle()) {
        auto &shared = SharedMemory<QueryBuffers<Engine>>::get();
        KeysAndValues<Engine> stream(op, work, FT_BACKWARD_TILE_ROWS, shared.streamed);
        Resident queries(head_view(op, op.query, rows));
        Resident context_gradient(head_view(op, backward.context_gradient, rows));
        QueryRecord records[kRows / 8];
        make_records<Engine>(op, rows, context_gradient, records, scratch.records);
        const Bias bias(op, kQueryRows, shared.tables());
        BiasGradient<kStep> bias_gradient(shared.folded,
                                          shared.tables() + Bias::table_floats(op.reach), op.reach);
        const TileDropout dropout(op.dropout);
        const float scale = dropout.scale();

        stream.for_each([&](int first) {
            Tile<kRows, kStep> scores = bias.tile<kRows, kStep>(first - work.warp_first);
            Tile<kRows, kStep> gradients = {};
            stream.keys.add_scores(scores, queries, first);
            stream.values.add_scores(gradients, context_gradient, first);
            hide_unseen<kQueryRows>(scores, work, first, op.causal);
            differentiate_softmax<Engine, kQueryRows>(scores, gradients, dropout, scale, first,
                                                      [&](int i) { return records[i]; });
            if (trains_bias) {
                bias_gradient.add(gradients, first - work.block_first);
            }
            stream.keys.add_weighted(query_gradient, gradients, first);
        });
        if (trains_bias) {
            bias_gradient.store(scratch.bias_partials + own_partial, op.heads);
        }
    } else if (trains_bias) {
        BiasGradient<kStep>::clear(scratch.bias_partials + own_partial, entries, op.heads);
    }
    Engine::store(head_view(op, backward.query_gradient, rows), query_gradient);
}

/* ---- Keys and values ----------------------------------------------------------------------- */

/* Queries, their context gradients and their records, on their way through shared memory. */
template <class Engine> struct QueriesAndGradients {
    static constexpr int kStep = Engine::kQueryStep;
    using Stream = typename Engine::template Stream<kStep>;

    struct Buffers {
        typename Stream::Buffers queries, gradients;
        QueryRecord records[2][kStep];
    };

    Stream queries, gradients;
    QueryRecord (&staged_records)[2][kStep];
    const QueryRecord *records;
    int begin, end; /* of the queries that see any key of the block */

    FT_DEVICE QueriesAndGradients(const ft_attention_backward &backward, const Work &work,
                                  const QueryRecord *all_records, Buffers &buffers)
        : queries(buffers.queries,
                  head_view(backward.forward, backward.forward.query, work.streamed)),
          gradients(buffers.gradients,
                    head_view(backward.forward, backward.context_gradient, work.streamed)),
          staged_records(buffers.records),
          records(all_records + head_index() * backward.forward.query.rows + work.streamed.first),
          begin(backward.forward.causal ? work.block_first : 0), end(work.streamed.count) {
        prefetch(begin);
    }

    FT_DEVICE void prefetch(int first) {
        queries.prefetch(first);
        gradients.prefetch(first);
        if (threadIdx.x < kStep) {
            const int row = first + threadIdx.x;
            start_copy(&staged_records[buffer_of<kStep>(first)][threadIdx.x],
                       records + min(row, end - 1), row < end);
        }
    }

    FT_DEVICE QueryRecord record(int first, int j) const {
        return staged_records[buffer_of<kStep>(first)][column_of(j)];
    }

    template <class Visit> FT_DEVICE void for_each(Visit visit) {
        for_each_step<kStep>(
            begin, end, [&](int first) { prefetch(first); }, visit);
    }
};

/* Tiles are transposed here, with keys as rows, so that P' and dS' are left operands as they lie.
 */
template <class Engine>
FT_DEVICE void differentiate_keys(const ft_attention_backward &backward,
                                  const BackwardScratch &scratch) {
    constexpr int kRows = kBackwardRows;
    constexpr int kStep = Engine::kQueryStep;
    using Resident = typename Engine::template Resident<kRows>;
    const ft_attention &op = backward.forward;
    const Work work = find_work<kRows>(op.keys, op.key.rows, op.queries);
    const RowSpan rows = work.warp_rows();
    Tile<kRows, Engine::kWidth> key_gradient = {};
    Tile<kRows, Engine::kWidth> value_gradient = {};

    if (!work.is_idle()) {
        auto &shared = SharedMemory<typename QueriesAndGradients<Engine>::Buffers>::get();
        QueriesAndGradients<Engine> stream(backward, work, scratch.records, shared);
        Resident keys(head_view(op, op.key, rows));
        Resident values(head_view(op, op.value, rows));
        const Bias bias(op, kKeyRows, shared.tables());
        const TileDropout dropout(op.dropout);
        const float scale = dropout.scale();

        stream.for_each([&](int first) {
            const bool is_unseen =
                rows.count <= 0 || (op.causal && first + kStep <= work.warp_first);
            if (Engine::kWarpsAreIndependent && is_unseen) {
                return;
            }
            Tile<kRows, kStep> scores = bias.tile<kRows, kStep>(first - work.warp_first);
            Tile<kRows, kStep> gradients = {};
            stream.queries.add_scores(scores, keys, first);
            stream.gradients.add_scores(gradients, values, first);
            hide_unseen<kKeyRows>(scores, work, first, op.causal);
            differentiate_softmax<Engine, kKeyRows>(scores, gradients, dropout, scale,
                                                    work.warp_first,
                                                    [&](int j) { return stream.record(first, j); });
            stream.gradients.add_weighted(value_gradient, scores, first);
            stream.queries.add_weighted(key_gradient, gradients, first);
        });
        value_gradient.for_each([&](float &gradient, int, int) { gradient *= scale; });
    }
    Engine::store(head_view(op, backward.key_gradient, rows), key_gradient);
    Engine::store(head_view(op, backward.value_gradient, rows), value_gradient);
}
