#include "ptx/decoder.h"

mnemonic split_mnemonic(token word) {
    int opcode_length = (int)strcspn(word.text, ". \t\n;");
    mnemonic name = {.opcode = {word.text, MIN(opcode_length, word.length)}};
    const char *end = word.text + word.length;
    for (const char *at = word.text + name.opcode.length + 1; at < end;) {
        bool is_last = name.count + 1 == (int)FT_COUNT(name.parts);
        const char *dot = is_last ? NULL : memchr(at, '.', (size_t)(end - at));
        int length = (int)((dot ? dot : end) - at);
        name.parts[name.count++] = (token){at, length};
        at += length + 1;
    }
    return name;
}

bool take(mnemonic *name, const char *part) {
    for (int i = 0; i < name->count; i++) {
        if (token_is(name->parts[i], part)) {
            name->count--;
            memmove(&name->parts[i], &name->parts[i + 1],
                    (size_t)(name->count - i) * sizeof(token));
            return true;
        }
    }
    return false;
}

int take_one_of(mnemonic *name, const char *const *choices) {
    for (int i = 0; choices[i]; i++) {
        if (take(name, choices[i])) {
            return i;
        }
    }
    return -1;
}

bool take_all(mnemonic *name, const char *const *parts) {
    while (*parts && take(name, *parts)) {
        parts++;
    }
    return !*parts;
}

bool take_type(mnemonic *name, instruction *op) {
    op->size = name->count ? (uint8_t)type_size(name->parts[name->count - 1]) : 0;
    if (op->size == 0) {
        return false;
    }
    char letter = *name->parts[--name->count].text;
    op->is_signed = letter == 's';
    op->is_float = letter == 'f';
    return true;
}
