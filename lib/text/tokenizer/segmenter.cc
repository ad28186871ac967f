#include "text/tokenizer/segmenter.h"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <memory>
#include <sentencepiece_processor.h>
#include <vector>

struct ft_segmenter {
    sentencepiece::SentencePieceProcessor processor;
};

namespace {

/* Turns the status that `call` returns into `refusal`, and lets no exception reach C. */
template <typename Call> ft_status guarded(ft_status refusal, ft_error *error, Call call) {
    const auto fail = [error](ft_status status, const char *cause) {
        std::snprintf(error->message, sizeof error->message, "SentencePiece reports: %s", cause);
        return status;
    };
    try {
        const auto status = call();
        return status.ok() ? FT_OK : fail(refusal, status.ToString().c_str());
    } catch (const std::exception &exception) {
        return fail(FT_FAILED, exception.what());
    }
}

} // namespace

ft_status ft_segmenter_open(const char *model, size_t size, ft_segmenter **segmenter,
                            ft_error *error) {
    return guarded(FT_BAD_INPUT, error, [&] {
        auto opened = std::make_unique<ft_segmenter>();
        auto status = opened->processor.LoadFromSerializedProto({model, size});
        *segmenter = status.ok() ? opened.release() : nullptr;
        return status;
    });
}

void ft_segmenter_close(ft_segmenter *segmenter) {
    delete segmenter;
}

ft_status ft_segmenter_encode(const ft_segmenter *segmenter, const char *text, size_t size,
                              int32_t *ids, size_t capacity, size_t *count, ft_error *error) {
    return guarded(FT_FAILED, error, [&] {
        std::vector<int> found;
        auto status = segmenter->processor.Encode({text, size}, &found);
        *count = std::min(found.size(), capacity);
        std::copy_n(found.begin(), *count, ids);
        return status;
    });
}
