#include "tasks/letters.h"

#include <stdlib.h>
#include <wctype.h>

#include "base/numbers.h"
#include "text/utf8.h"

ft_status ft_open_unicode(locale_t *unicode, ft_error *error) {
    *unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (*unicode == (locale_t)0) {
        return FT_FAIL(error, FT_FAILED,
                       "the C.UTF-8 locale, which gives the case of letters, is missing; install "
                       "it (libc-bin on Debian)");
    }
    return FT_OK;
}

ft_status ft_cased_text_set(ft_cased_text *text, const char *bytes, size_t size, locale_t unicode,
                            ft_error *error) {
    wchar_t *given = ft_grow(text->storage, &text->capacity, 2 * size + 1, sizeof *given);
    if (given == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    text->storage = given;
    wchar_t *lower = given + size;
    const bool is_utf8 = ft_utf8_valid_prefix(bytes, size) == size;
    size_t length = 0;
    for (size_t offset = 0; offset < size; length++) {
        uint32_t letter = (unsigned char)bytes[offset];
        offset += is_utf8 ? ft_utf8_next(bytes + offset, size - offset, &letter) : 1;
        given[length] = (wchar_t)letter;
        lower[length] = (wchar_t)towlower_l(letter, unicode);
    }
    text->given = (ft_letters){given, length};
    text->lower = (ft_letters){lower, length};
    return FT_OK;
}

void ft_cased_text_free(ft_cased_text *text) {
    free(text->storage);
    *text = (ft_cased_text){0};
}

bool ft_is_blank(wchar_t letter) {
    return ft_is_space((uint32_t)letter);
}

ft_letters ft_letters_trim(ft_letters letters) {
    while (letters.length > 0 && ft_is_blank(letters.at[0])) {
        letters.at++;
        letters.length--;
    }
    while (letters.length > 0 && ft_is_blank(letters.at[letters.length - 1])) {
        letters.length--;
    }
    return letters;
}

ft_letters ft_letters_part(ft_letters letters, size_t start, size_t length) {
    start = ft_min_size(start, letters.length);
    return (ft_letters){letters.at + start, ft_min_size(length, letters.length - start)};
}

bool ft_letters_equal(ft_letters a, ft_letters b) {
    return a.length == b.length && wmemcmp(a.at, b.at, a.length) == 0;
}

ft_status ft_append_letters(ft_buffer *buffer, ft_letters letters, ft_error *error) {
    static const unsigned char lead_bits[] = {0, 0xc0, 0xe0, 0xf0};
    FT_TRY(ft_buffer_append(buffer, "", 0, error));
    for (size_t i = 0; i < letters.length; i++) {
        uint32_t rest = (uint32_t)letters.at[i];
        const int trailing = (rest >= 0x80) + (rest >= 0x800) + (rest >= 0x10000);
        unsigned char bytes[4];
        for (int place = trailing; place > 0; place--, rest >>= 6) {
            bytes[place] = 0x80 | (rest & 0x3f);
        }
        bytes[0] = (unsigned char)(lead_bits[trailing] | rest);
        FT_TRY(ft_buffer_append(buffer, bytes, (size_t)trailing + 1, error));
    }
    return FT_OK;
}
