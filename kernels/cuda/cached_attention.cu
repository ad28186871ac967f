/* Attention for one step of decoding, which is bound by reading the cache. A block takes one head
 * of one query. Its threads form teams that take the keys in turn, each team with a running softmax
 * of its own, and the teams' results are added in order at the end. Queries that share keys are
 * neighbouring blocks, so all but the first find them in L2. */
#include <float.h>

#include "cuda/reduce.cuh"

namespace {

constexpr int kTeamLanes = 16;
constexpr int kTeams = 16;
constexpr int kThreads = kTeams * kTeamLanes;
constexpr int kPartColumns = 4 * kTeamLanes; /* what a team reads with one instruction */

/* This block's head of a matrix, or of the half of it that starts at `first`. */
FT_DEVICE ft_matrix head_of(ft_matrix matrix, int head_size, int64_t first = 0) {
    const int64_t column = first + static_cast<int64_t>(blockIdx.y) * head_size;
    matrix.data = static_cast<char *>(matrix.data) + column * element_bytes(matrix);
    matrix.columns = head_size;
    return matrix;
}

FT_DEVICE int place_of(const ft_cached_attention &op, int j) {
    const int index = op.starts[blockIdx.x] + j;
    return op.places != nullptr ? op.places[index] : index;
}

/* This thread's four columns of one part of a row; zeros beyond the head. */
template <class Access> FT_DEVICE Floats<4> load_part(const ft_matrix &head, int row, int part) {
    const int column = part * kPartColumns + 4 * (threadIdx.x % kTeamLanes);
    return column < head.columns ? Access::load(head, row, column) : Floats<4>{};
}

template <class Access> FT_DEVICE void store_newest(const ft_cached_attention &op, int place) {
    const int64_t half = threadIdx.x / (kThreads / 2) * op.query.columns;
    const int column = 4 * (threadIdx.x % (kThreads / 2));
    if (column < op.head_size) {
        Access::store(head_of(op.cache, op.head_size, half), place, column,
                      Access::load(head_of(op.newest, op.head_size, half), blockIdx.x, column));
    }
    __syncthreads();
}

/* What a team knows from its keys so far. */
template <int kParts> struct Softmax {
    float largest = -FLT_MAX; /* finite, so that a team with no keys weighs nothing */
    float total = 0.0F;       /* of exp(score - largest) */
    Floats<4> sums[kParts] = {};

    FT_DEVICE void add(float score, const Floats<4> (&value)[kParts]) {
        const float new_largest = fmaxf(largest, score);
        const float earlier = __expf(largest - new_largest);
        const float weight = __expf(score - new_largest);
        largest = new_largest;
        total = fmaf(total, earlier, weight);
#pragma unroll
        for (int i = 0; i < 4 * kParts; i++) {
            sums[i / 4][i % 4] = fmaf(sums[i / 4][i % 4], earlier, weight * value[i / 4][i % 4]);
        }
    }
};

template <class Access, int kParts>
FT_DEVICE Softmax<kParts> visit_keys(const ft_cached_attention &op, int count) {
    const ft_matrix keys = head_of(op.cache, op.head_size);
    const ft_matrix values = head_of(op.cache, op.head_size, op.query.columns);
    Floats<4> query[kParts];
#pragma unroll
    for (int part = 0; part < kParts; part++) {
        query[part] = load_part<Access>(head_of(op.query, op.head_size), blockIdx.x, part);
    }
    Softmax<kParts> softmax;
    /* Every team takes every turn, for the sake of the shuffles. One past the end repeats the last
     * key and gives it no weight. */
#pragma unroll 1
    for (int first = 0; first < count; first += kTeams) {
        const int turn = first + threadIdx.x / kTeamLanes;
        const int j = min(turn, count - 1);
        const int place = place_of(op, j);
        Floats<4> value[kParts];
        float score = 0.0F;
#pragma unroll
        for (int part = 0; part < kParts; part++) {
            value[part] = load_part<Access>(values, place, part);
            score = add_dot(score, query[part], load_part<Access>(keys, place, part));
        }
        score = reduce_lanes<Sum, kTeamLanes>(score);
        if (op.bias != nullptr) {
            score += op.bias[max(j + 1 - count + op.reach, 0) * op.heads + blockIdx.y];
        }
        softmax.add(turn < count ? score : -INFINITY, value);
    }
    return softmax;
}

/* Gives thread t columns [4t, 4t + 4) of the result, if the head has them. */
template <int kParts> FT_DEVICE Floats<4> join_teams(const Softmax<kParts> &softmax) {
    __shared__ float4 shares[kTeams][kParts * kTeamLanes];
    const int lane = threadIdx.x % kTeamLanes;
    const float weight = __expf(softmax.largest - reduce_block<Maximum>(softmax.largest));
    const float total = reduce_block<Sum>(lane == 0 ? softmax.total * weight : 0.0F);
    const float scale = __fdividef(weight, total);
#pragma unroll
    for (int part = 0; part < kParts; part++) {
        const Floats<4> &sums = softmax.sums[part];
        shares[threadIdx.x / kTeamLanes][part * kTeamLanes + lane] = {
            sums[0] * scale, sums[1] * scale, sums[2] * scale, sums[3] * scale};
    }
    __syncthreads();
    Floats<4> result = {};
    if (threadIdx.x < kParts * kTeamLanes) {
#pragma unroll 4
        for (int team = 0; team < kTeams; team++) {
            const float4 share = shares[team][threadIdx.x];
            result = {result[0] + share.x, result[1] + share.y, result[2] + share.z,
                      result[3] + share.w};
        }
    }
    return result;
}

template <class Access, int kParts>
__global__ __launch_bounds__(kThreads, 1) void cached_attention(ft_cached_attention op) {
    Floats<4> context = {};
    if (static_cast<int>(blockIdx.x) < op.queries) {
        const int count = op.counts[blockIdx.x];
        if (op.newest.data != nullptr) {
            store_newest<Access>(op, place_of(op, count - 1));
        }
        context = join_teams(visit_keys<Access, kParts>(op, count));
    }
    const int column = 4 * threadIdx.x;
    if (column < op.head_size) {
        Access::store(head_of(op.context, op.head_size), blockIdx.x, column, context);
    }
}

/* By variant, for heads of up to 64 and 128. The last serves every other case. */
constexpr int kMostParts = FT_MAX_HEAD_SIZE / kPartColumns;
void (*const kCachedAttention[][2])(ft_cached_attention) = {
    {cached_attention<Fp32x4, 1>, cached_attention<Fp32x4, 2>},
    {cached_attention<Bf16x4, 1>, cached_attention<Bf16x4, 2>},
    {cached_attention<Elements, kMostParts>, cached_attention<Elements, kMostParts>}};

} // namespace

cudaError_t ft_cuda_load_cached_attention(void) {
    return load_all(kCachedAttention);
}

void ft_cuda_cached_attention(ft_device *device, const ft_cached_attention *op) {
    const bool vectors = op->head_size % 4 == 0 && op->head_size <= 2 * kPartColumns &&
                         are_vectors(4, op->query, op->cache, op->newest, op->context);
    launch(device, "cached_attention",
           kCachedAttention[choose_variant(op->query.type, vectors)][op->head_size > kPartColumns],
           {dim3(op->context.rows, op->heads), kThreads}, *op);
}
