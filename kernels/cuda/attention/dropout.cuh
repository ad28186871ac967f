/* The masks of kernels/dropout.h on a tile. One hash decides keys k and k + 8 for a query, and a
 * thread holds both of those scores in either orientation. */
#pragma once

#include "cuda/attention/tiles.cuh"
#include "cuda/row_dropout.cuh"

/* The hash key of a query, given its row in the batch. */
FT_DEVICE uint32_t query_hash_key(const ft_dropout &dropout, int row) {
    return dropout.threshold == 0
               ? 0
               : ft_dropout_row_key(dropout.row_seeds[row], dropout.site, head_index());
}

class TileDropout {
  public:
    FT_DEVICE explicit TileDropout(const ft_dropout &dropout) : threshold(dropout.threshold) {
    }

    FT_DEVICE float scale() const {
        return ft_dropout_scale(threshold);
    }

    /* Calls visit(i, j, is_kept) for each of a thread's elements. `first_key` is the tile's, a
     * multiple of 16, and hash_key(n) is the key of the thread's n-th query. */
    template <Orientation kOrientation, int kRows, int kColumns, class HashKey, class Visit>
    FT_DEVICE void for_each(Tile<kRows, kColumns> &tile, int first_key, HashKey hash_key,
                            Visit visit) const {
        if (threshold == 0) {
            tile.for_each([&](float, int i, int j) { visit(i, j, true); });
            return;
        }
        const int own_key = first_key + (kOrientation == kQueryRows ? column_of(0) : row_of(0));
        tile.for_each([&](float, int i, int j) {
            const int query = kOrientation == kQueryRows ? i : j;
            const int further = kOrientation == kQueryRows ? 8 * (j / 2) + j % 2 : 8 * i;
            if ((further & 8) == 0) {
                const uint32_t pair =
                    ft_dropout_pair(RowDropout::key_from(hash_key(query), own_key), further);
                const bool keeps_later = pair >> 16 >= threshold;
                visit(i, j, (pair & 0xffffU) >= threshold);
                if (kOrientation == kQueryRows) {
                    visit(i, j + 2, keeps_later);
                } else {
                    visit(i + 1, j, keeps_later);
                }
            }
        });
    }

  private:
    uint32_t threshold;
};
