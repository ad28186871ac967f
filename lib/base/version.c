#include "ft_seq2seq.h"

const char *ft_version(void) {
    return FT_VERSION;
}
