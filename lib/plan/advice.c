#include "plan/advice.h"

#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

enum { SHORTEST_USEFUL_LENGTH = 16 };

/* A request with some settings changed, and the flags that would change them. */
typedef struct {
    ft_plan_request request;
    ft_lengths lengths[2]; /* what `request` points to once lengths are limited */
    char flags[256];
} variation;

static ft_status fits(const variation *changed, bool *result, ft_error *error) {
    ft_plan plan;
    FT_TRY(ft_make_plan(&changed->request, &plan, error));
    *result = plan.fits;
    return FT_OK;
}

static bool free_recomputation(variation *changed) {
    ft_plan_request *request = &changed->request;
    const bool off = request->recompute == FT_RECOMPUTE_OFF;
    if (request->training.lengths == NULL || (!off && request->segment_blocks == 0)) {
        return false;
    }
    ft_append(changed->flags, sizeof changed->flags, "%s%s",
              off ? " --gradient-checkpointing auto" : "",
              request->segment_blocks > 0 ? " --checkpoint-segment-layers auto" : "");
    request->recompute = FT_RECOMPUTE_AUTO;
    request->segment_blocks = 0;
    return true;
}

static bool use_adafactor(variation *changed) {
    if (changed->request.workload.optimizer != FT_ADAMW) {
        return false;
    }
    ft_append(changed->flags, sizeof changed->flags, " --optim adafactor");
    changed->request.workload.optimizer = FT_ADAFACTOR;
    return true;
}

static bool search_greedily(variation *changed) {
    ft_generation_size *generation = &changed->request.generation;
    if (generation->examples == 0 || generation->search.num_beams == 1) {
        return false;
    }
    ft_append(changed->flags, sizeof changed->flags, " --num-beams 1");
    generation->search.num_beams = 1;
    return true;
}

static void limit_demand(ft_demand *demand, ft_lengths *limited, int32_t limit) {
    if (demand->lengths != NULL) {
        const int32_t *longest = demand->lengths->longest;
        *limited = ft_uniform_lengths(1, (int32_t)ft_min(longest[FT_SOURCE], limit),
                                      (int32_t)ft_min(longest[FT_TARGET], limit));
        *demand = (ft_demand){limited, ft_capacity_for_examples(limited, 1)};
    }
}

static int32_t longest_of(const ft_demand *demand, ft_side side) {
    return demand->lengths != NULL ? demand->lengths->longest[side] : 0;
}

/* Halves the length limit until the request fits, if it ever does. */
static ft_status shorten(variation *changed, bool *found, ft_error *error) {
    ft_plan_request *request = &changed->request;
    ft_generation_size *generation = &request->generation;
    const int32_t source = (int32_t)ft_max(ft_max(longest_of(&request->training, FT_SOURCE),
                                                  longest_of(&request->evaluation, FT_SOURCE)),
                                           generation->source_length);
    const int32_t output = generation->search.max_length;
    const int32_t target = longest_of(&request->training, FT_TARGET);
    const int32_t evaluated_target = longest_of(&request->evaluation, FT_TARGET);
    int32_t limit = SHORTEST_USEFUL_LENGTH;
    while (2 * (int64_t)limit < ft_max(ft_max(source, output), ft_max(target, evaluated_target))) {
        limit *= 2;
    }
    for (*found = false; limit >= SHORTEST_USEFUL_LENGTH; limit /= 2) {
        limit_demand(&request->training, &changed->lengths[0], limit);
        limit_demand(&request->evaluation, &changed->lengths[1], limit);
        generation->source_length = (int32_t)ft_min(generation->source_length, limit);
        generation->search.max_length = (int32_t)ft_min(output, limit);
        FT_TRY(fits(changed, found, error));
        if (*found) {
            break;
        }
    }
    const char *const flags[] = {"max-source-length", "max-target-length", "val-max-target-length",
                                 "generation-max-length"};
    const int32_t lengths[] = {source, target, evaluated_target, output};
    for (size_t i = 0; i < FT_COUNT(flags); i++) {
        if (lengths[i] > limit) {
            ft_append(changed->flags, sizeof changed->flags, " --%s %d", flags[i], limit);
        }
    }
    return FT_OK;
}

/* Tries changes that cost the user more and more, each on top of the harmless first one. */
static ft_status list_remedies(const ft_plan_request *request, char *list, size_t size,
                               ft_error *error) {
    bool found = false;
    variation base = {.request = *request};
    if (free_recomputation(&base)) {
        FT_TRY(fits(&base, &found, error));
        if (found) {
            ft_append(list, size, "\n %s (same result)", base.flags);
            return FT_OK;
        }
    }

    variation greedy = base;
    if (search_greedily(&greedy)) {
        bool greedy_fits = false;
        FT_TRY(fits(&greedy, &greedy_fits, error));
        if (greedy_fits) {
            ft_append(list, size, "\n %s", greedy.flags);
        }
    }
    variation lighter = base;
    const bool has_lighter_optimizer = use_adafactor(&lighter);
    if (has_lighter_optimizer) {
        FT_TRY(fits(&lighter, &found, error));
        if (found) {
            ft_append(list, size, "\n %s", lighter.flags);
        }
    }
    variation *shorter = &base;
    bool shorter_fits = false;
    FT_TRY(shorten(shorter, &shorter_fits, error));
    if (!shorter_fits && !found && has_lighter_optimizer) {
        shorter = &lighter;
        FT_TRY(shorten(shorter, &shorter_fits, error));
    }
    if (shorter_fits) {
        ft_append(list, size, "\n %s (cuts longer examples)", shorter->flags);
    }
    return FT_OK;
}

ft_status ft_explain_misfit(const ft_plan_request *request, const ft_plan *plan,
                            int host_memory_sharers, ft_error *error) {
    char remedies[1024] = "";
    FT_TRY(list_remedies(request, remedies, sizeof remedies, error));
    const size_t mebibytes = (plan->planned_bytes + FT_MIB - 1) / FT_MIB;
    char host_flag[64] = "";
    if (host_memory_sharers > 0) {
        ft_append(host_flag, sizeof host_flag, " --host-memory %zuMiB",
                  mebibytes * (size_t)host_memory_sharers);
    }
    return FT_FAIL(
        error, FT_DOES_NOT_FIT,
        "this does not fit: even one example at a time needs %s, and there is %s, which "
        "is %s short. What would fit:%s\n  --device-memory %zuMiB%s, on a device that has "
        "that much free%s",
        ft_bytes_label(plan->planned_bytes).text, ft_bytes_label(request->budget).text,
        ft_bytes_label(plan->planned_bytes - request->budget).text, remedies, mebibytes, host_flag,
        remedies[0] == '\0' ? "\n  a smaller model" : "");
}
