/* Finding a key by its name, or by something like it. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "config/keys.h"

enum { MAX_NAME = 64 };

static int without_dash(char character) {
    return character == '-' ? '_' : (unsigned char)character;
}

static bool same_name(const char *given, const char *name) {
    while (*name != '\0' && without_dash(*given) == *name) {
        given++;
        name++;
    }
    return *given == '\0' && *name == '\0';
}

const ft_key *ft_key_find(const char *name) {
    for (const ft_key *key = ft_keys; key < ft_keys + ft_key_count; key++) {
        if (key->role != FT_KEY_HEADING && same_name(name, key->name)) {
            return key;
        }
    }
    return NULL;
}

const ft_key *ft_key_named(const char *name) {
    const ft_key *key = ft_key_find(name);
    FT_ASSERT(key != NULL);
    return key;
}

const ft_key *ft_key_meant(const ft_key *key) {
    return key->role == FT_KEY_SPELLING ? ft_key_named(key->setting) : key;
}

/* Levenshtein's distance, a row at a time. `given` is shorter than MAX_NAME. */
static double edit_distance(const char *given, const char *name) {
    const size_t length = strlen(given);
    double row[MAX_NAME];
    for (size_t i = 0; i <= length; i++) {
        row[i] = (double)i;
    }
    for (; *name != '\0'; name++) {
        double diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            const double replaced = diagonal + (given[i - 1] != *name);
            diagonal = row[i];
            row[i] = fmin(replaced, 1 + fmin(row[i], row[i - 1]));
        }
    }
    return row[length];
}

/* Whether each word of `given` starts a word of `name`, in order: grad_accum, num_epochs. */
static bool shortens(const char *given, const char *name) {
    while (*given != '\0' && *name != '\0') {
        const size_t length = strcspn(given, "_");
        if (strncmp(given, name, length) == 0) {
            given += length + (given[length] == '_');
        }
        name += strcspn(name, "_");
        name += *name == '_';
    }
    return *given == '\0';
}

/* People shorten names more often than they misspell them, so a shortening counts as a little more
 * than one edit. Of two keys that are as near, the one that does something is meant. */
static double unlikeness(const char *given, const ft_key *key) {
    const double edits = edit_distance(given, key->name);
    const bool is_short = strlen(given) >= 4 && shortens(given, key->name);
    return (is_short ? fmin(edits, 1.5) : edits) + (key->role == FT_KEY_SETTING ? 0 : 0.25);
}

/* What other programs call a setting, where spelling would lead to the wrong one. */
static const char *const habits[][2] = {
    {"lr", "learning_rate"},
    {"eval_file", "validation_file"},
    {"dev_file", "validation_file"},
    {"max_input_length", "max_source_length"},
    {"max_output_length", "max_target_length"},
    {"max_length", "generation_max_length"},
    {"max_new_tokens", "generation_max_length"},
    {"gpus", "nproc_per_node"},
    {"n_gpu", "nproc_per_node"},
    {"num_gpus", "nproc_per_node"},
    {"num_processes", "nproc_per_node"},
    {"precision", "bf16"},
    {"mixed_precision", "bf16"},
    {"lora_rank", "lora_r"},
    {"use_lora", "lora_r"},
    {"use_peft", "lora_r"},
};

const char *ft_key_nearest(const char *name) {
    char given[MAX_NAME] = "";
    for (size_t i = 0; i + 1 < MAX_NAME && name[i] != '\0'; i++) {
        given[i] = (char)tolower(without_dash(name[i]));
    }
    for (size_t i = 0; i < FT_COUNT(habits); i++) {
        if (strcmp(given, habits[i][0]) == 0) {
            return ft_key_named(habits[i][1])->name;
        }
    }
    const char *nearest = NULL;
    double least = INFINITY;
    for (const ft_key *key = ft_keys; key < ft_keys + ft_key_count; key++) {
        const double score = key->role == FT_KEY_HEADING ? INFINITY : unlikeness(given, key);
        if (score < least) {
            least = score;
            nearest = key->name;
        }
    }
    return nearest;
}
