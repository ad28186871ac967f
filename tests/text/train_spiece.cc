#include <sentencepiece_trainer.h>

extern "C" bool train_spiece(const char *arguments) {
    return sentencepiece::SentencePieceTrainer::Train(arguments).ok();
}
