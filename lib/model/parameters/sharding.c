#include "model/parameters/sharding.h"

#include <stdlib.h>

#include "base/numbers.h"

typedef struct {
    int64_t elements;
    int layer;
} parcel;

static int by_falling_size(const void *left, const void *right) {
    const parcel *a = left;
    const parcel *b = right;
    return a->elements != b->elements ? (a->elements < b->elements ? 1 : -1) : a->layer - b->layer;
}

/* Largest first, each to the rank that has least. Shares then differ by at most one layer. */
static void deal(const parcel *parcels, int count, int64_t *shares, int ranks, int *owners) {
    for (int i = 0; i < count; i++) {
        int least = 0;
        for (int rank = 1; rank < ranks; rank++) {
            least = shares[rank] < shares[least] ? rank : least;
        }
        shares[least] += parcels[i].elements;
        owners[parcels[i].layer] = least;
    }
}

int *ft_deal_layers(const ft_layout *layout, int ranks) {
    const size_t count = (size_t)layout->layer_count;
    int *owners = calloc(count, sizeof *owners);
    parcel *parcels = calloc(count, sizeof *parcels);
    int64_t *shares = calloc(count, sizeof *shares);
    if (owners != NULL && parcels != NULL && shares != NULL) {
        for (int i = 0; i < layout->layer_count; i++) {
            parcels[i] = (parcel){layout->layers[i].end - layout->layers[i].begin, i};
        }
        qsort(parcels, count, sizeof *parcels, by_falling_size);
        deal(parcels, layout->layer_count, shares, (int)ft_min(ranks, layout->layer_count), owners);
    } else {
        free(owners);
        owners = NULL;
    }
    free(parcels);
    free(shares);
    return owners;
}
