/*     file -> zlib, which lets plain bytes through -> iconv, if the text is wide -> stream */
#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "base/numbers.h"
#include "base/text.h"

enum { CONVERTED_BYTES = 2 * FT_TEXT_HEAD_BYTES };

typedef struct ft_text_decoder {
    const char *path;
    gzFile source;
    const char *encoding; /* NULL for UTF-8, which needs no converter */
    iconv_t converter;
    long line;          /* that the conversion has reached */
    size_t unconverted; /* bytes at the start of `raw` */
    const char *next;   /* text for the stream, in either array */
    size_t left;
    ft_status status;
    ft_error failure;
    char *converted; /* [CONVERTED_BYTES], with an encoding */
    char raw[FT_TEXT_HEAD_BYTES];
} decoder;

#define BYTES(literal) literal, sizeof(literal) - 1

/* Without a mark, text that starts with an ASCII character shows its order by the zero bytes. */
static const char *wide_encoding(const char *text, size_t size) {
    if (ft_starts_with(text, size, BYTES("\xff\xfe\0\0"))) {
        return "UTF-32LE";
    }
    if (ft_starts_with(text, size, BYTES("\0\0\xfe\xff"))) {
        return "UTF-32BE";
    }
    const bool has_one_zero = size >= 2 && (text[0] == '\0') != (text[1] == '\0');
    if (ft_starts_with(text, size, BYTES("\xff\xfe")) || (has_one_zero && text[1] == '\0')) {
        return "UTF-16LE";
    }
    return ft_starts_with(text, size, BYTES("\xfe\xff")) || has_one_zero ? "UTF-16BE" : NULL;
}

ft_status ft_check_text_start(const char *path, const char *start, size_t size, ft_error *error) {
#define PACKED "compressed or an archive; unpack it first"
#define EXPORT "; export its rows as CSV or JSON Lines"
    static const struct {
        size_t offset;
        const char *signature;
        size_t size;
        const char *verdict;
    } kinds[] = {
        {0, BYTES("\x1f\x8b"), PACKED},
        {0, BYTES("\x28\xb5\x2f\xfd"), PACKED},
        {0, BYTES("\xfd\x37zXZ"), PACKED},
        {4, BYTES("1AY&SY"), PACKED}, /* bzip2 */
        {257, BYTES("ustar\0"), PACKED},
        {257, BYTES("ustar  \0"), PACKED},
        {0, BYTES("PK\x03\x04"), "a zip archive or a spreadsheet" EXPORT},
        {0, BYTES("\xd0\xcf\x11\xe0"), "a spreadsheet" EXPORT},
        {0, BYTES("PAR1\x15"), "a Parquet file" EXPORT},
        {0, BYTES("ARROW1\0"), "an Arrow file" EXPORT},
        {0, BYTES("\xff\xff\xff\xff"), "an Arrow file" EXPORT},
        {0, BYTES("version https://git-lfs"),
         "a Git LFS pointer; fetch the file with git lfs pull"},
    };
    for (size_t i = 0; i < FT_COUNT(kinds); i++) {
        const size_t offset = kinds[i].offset;
        if (size > offset &&
            ft_starts_with(start + offset, size - offset, kinds[i].signature, kinds[i].size)) {
            return FT_FAIL(error, FT_BAD_INPUT, "%s is %s", path, kinds[i].verdict);
        }
    }
    return wide_encoding(start, size) == NULL
               ? FT_OK
               : FT_FAIL(error, FT_BAD_INPUT, "%s is UTF-16 or UTF-32 text; save it as UTF-8",
                         path);
}

/* Fills `raw`, unless the file ends first. */
static ft_status read_raw(decoder *self, size_t *size, ft_error *error) {
    const int got = gzread(self->source, self->raw + self->unconverted,
                           (unsigned)(sizeof self->raw - self->unconverted));
    const int cause = errno;
    int code = Z_OK;
    gzerror(self->source, &code);
    *size = self->unconverted + (size_t)ft_max(got, 0);
    switch (code) {
    case Z_OK:
        return FT_OK;
    case Z_ERRNO:
        return FT_FAIL(error, FT_FAILED, "cannot read %s: %s", self->path, strerror(cause));
    case Z_MEM_ERROR:
        return FT_OUT_OF_MEMORY(error);
    default:
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s is a gzip file that is %s; copy or download it again", self->path,
                       code == Z_BUF_ERROR ? "cut short" : "damaged");
    }
}

/* Offers the first `size` bytes of `raw` as text. */
static ft_status decode(decoder *self, size_t size, ft_error *error) {
    self->next = self->raw;
    self->left = size;
    if (self->encoding == NULL) {
        return FT_OK;
    }
    const bool is_last = size < sizeof self->raw;
    char *input = self->raw, *output = self->converted;
    size_t room = CONVERTED_BYTES;
    const bool is_sound = iconv(self->converter, &input, &size, &output, &room) != (size_t)-1 ||
                          (errno == EINVAL && !is_last); /* a character goes on in the next piece */
    memmove(self->raw, input, size);
    self->unconverted = size;
    self->next = self->converted;
    self->left = (size_t)(output - self->converted);
    for (size_t i = 0; i < self->left; i++) {
        self->line += self->converted[i] == '\n';
    }
    return is_sound ? FT_OK
                    : FT_FAIL(error, FT_BAD_INPUT,
                              "%s, line %ld: the file starts as %s, but is something else here; "
                              "save it as UTF-8",
                              self->path, self->line, self->encoding);
}

static ft_status refill(decoder *self, ft_error *error) {
    size_t size = 0;
    FT_TRY(read_raw(self, &size, error));
    return decode(self, size, error);
}

static ssize_t supply(void *cookie, char *bytes, size_t size) {
    decoder *self = cookie;
    if (self->left == 0 && self->status == FT_OK) {
        self->status = refill(self, &self->failure);
    }
    if (self->status != FT_OK) {
        return -1;
    }
    size = ft_min_size(size, self->left);
    memcpy(bytes, self->next, size);
    self->next += size;
    self->left -= size;
    return (ssize_t)size;
}

static ft_status open_source(decoder *self, ft_error *error) {
    FILE *plain = NULL;
    FT_TRY(ft_open_input(self->path, &plain, error));
    const int descriptor = fcntl(fileno(plain), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int cause = errno;
    fclose(plain);
    if (descriptor < 0) {
        return FT_FAIL(error, FT_FAILED, "cannot open %s: %s", self->path, strerror(cause));
    }
    self->source = gzdopen(descriptor, "rb");
    if (self->source == NULL) {
        close(descriptor);
        return FT_OUT_OF_MEMORY(error);
    }
    return FT_OK;
}

static ft_status read_head(decoder *self, ft_error *error) {
    size_t size = 0;
    FT_TRY(read_raw(self, &size, error));
    const char *encoding = wide_encoding(self->raw, size);
    if (encoding == NULL) {
        FT_TRY(ft_check_text_start(self->path, self->raw, size, error));
    } else if ((self->converted = malloc(CONVERTED_BYTES)) == NULL) {
        return FT_OUT_OF_MEMORY(error);
    } else if ((intptr_t)(self->converter = iconv_open("UTF-8", encoding)) == -1) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s is %s, which this system cannot convert; save it as UTF-8", self->path,
                       encoding);
    }
    self->encoding = encoding;
    FT_TRY(decode(self, size, error));
    if (ft_starts_with(self->next, self->left, BYTES("\xef\xbb\xbf"))) {
        self->next += 3;
        self->left -= 3;
    }
    return FT_OK;
}

ft_status ft_text_file_open(ft_text_file *file, const char *path, ft_error *error) {
    decoder *self = calloc(1, sizeof *self);
    *file = (ft_text_file){.path = path, .decoder = self};
    if (self == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    self->path = path;
    self->line = 1;
    FT_TRY(open_source(self, error));
    FT_TRY(read_head(self, error));
    file->head = self->next;
    file->head_size = self->left;
    file->stream = fopencookie(self, "r", (cookie_io_functions_t){.read = supply});
    return file->stream != NULL ? FT_OK : FT_OUT_OF_MEMORY(error);
}

void ft_text_file_close(ft_text_file *file) {
    decoder *self = file->decoder;
    if (self == NULL) {
        return;
    }
    if (file->stream != NULL) {
        fclose(file->stream);
    }
    if (self->encoding != NULL) {
        iconv_close(self->converter);
    }
    gzclose(self->source);
    free(self->converted);
    free(self);
    *file = (ft_text_file){0};
}

ft_status ft_text_file_ending(const ft_text_file *file, ft_error *error) {
    if (!ferror(file->stream)) {
        return FT_OK;
    }
    if (file->decoder == NULL) {
        return FT_FAIL(error, FT_FAILED, "cannot read %s: %s", file->path, strerror(errno));
    }
    *error = file->decoder->failure;
    return file->decoder->status;
}

ft_status ft_read_text(const char *path, size_t size_limit, char **text, size_t *size,
                       ft_error *error) {
    ft_text_file file;
    *text = NULL;
    ft_status status = ft_text_file_open(&file, path, error);
    if (status == FT_OK) {
        status = ft_read_stream(file.stream, path, size_limit, text, size, error);
        status = ferror(file.stream) ? ft_text_file_ending(&file, error) : status;
    }
    ft_text_file_close(&file);
    return status;
}
