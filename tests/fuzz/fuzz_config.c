/* A config file, then flags: the parts of the input between bytes of value 1. */
#include <stdlib.h>
#include <string.h>

#include "config/config.h"
#include "fuzz/fuzz.h"

void fuzz_set_up(void) {
    fuzz_add_seed_file(source_path("configs/train.json").text);
    fuzz_add_seed_file(source_path("configs/spider-t5-3b.json").text);
    fuzz_add_seed_text(
        "{\"config_name\": \"t5\", \"added_tokens\": [\"<\", \" <=\"], \"fp16\": true,"
        "\"lr_scheduler_type\": \"polynomial\", \"report_to\": [\"wandb\"],"
        "\"lr_scheduler_kwargs\": {\"power\": 2}, \"warmup_steps\": 0.1}");
    fuzz_add_seed_text(
        "{}\1--model-name-or-path=t5\1--device_memory\00111.5 GiB\1--cuda_arch\1sm_86"
        "\1--added_tokens\1{\1}\1--adafactor\1--seed\0011e3\1--output_dir\1~/out");
    static const char wide[] = "\xff\xfe{\0}\0\1--config_name\1t5";
    fuzz_add_seed(wide, sizeof wide - 1);
}

static ft_status build(ft_config *config, const char *path, char *flags, ft_error *error) {
    char *arguments[64];
    int count = 0;
    while (flags != NULL && count < (int)FT_COUNT(arguments)) {
        arguments[count++] = strsep(&flags, "\1");
    }
    FT_TRY(ft_config_load(config, path, NULL, error));
    FT_TRY(ft_config_apply_flags(config, count, arguments, error));
    return ft_config_finish(config, NULL, error);
}

ft_status fuzz_parse(const uint8_t *bytes, size_t size, ft_error *error) {
    char *text = fuzz_string(bytes, size);
    char *separator = memchr(text, '\1', size);
    const ft_path path =
        fuzz_file("job.json", text, separator != NULL ? (size_t)(separator - text) : size);
    ft_config *config = NULL;
    FT_ASSERT(ft_config_create(&config, error) == FT_OK);
    const ft_status status =
        build(config, path.text, separator != NULL ? separator + 1 : NULL, error);
    FT_ASSERT(status == FT_OK || status == FT_BAD_INPUT);
    if (status == FT_OK) {
        json_object *settings = NULL;
        FT_ASSERT(ft_config_to_json(config, &settings, error) == FT_OK);
        json_object_put(settings);
    }
    ft_config_free(config);
    free(text);
    return status;
}
