/* A folder of PEFT's adapters: adapter_config.json, then a byte of value 1 and a tensor's name. */
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "model/files/peft.h"

void fuzz_set_up(void) {
    fuzz_add_seed_text(
        "{\"peft_type\": \"LORA\", \"r\": 4, \"lora_alpha\": 16, \"use_dora\": false,"
        "\"lora_dropout\": 0.1, \"rank_pattern\": {}, \"use_rslora\": true,"
        "\"base_model_name_or_path\": \"t5-small\", \"revision\": null}"
        "\1" FT_ADAPTER_PREFIX "encoder.block.0.layer.0.SelfAttention.q.lora_A.weight");
}

/* Of one scalar. The name is pasted in as it is, so the header may be no JSON. */
static void write_weights(const char *name) {
    char *header = NULL;
    const int length = asprintf(
        &header, "12345678{\"%s\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]}}1234",
        name);
    FT_ASSERT(length > 0);
    const uint64_t size = (uint64_t)length - sizeof size - sizeof(float);
    memcpy(header, &size, sizeof size);
    fuzz_file(FT_ADAPTER_WEIGHTS, header, (size_t)length);
    free(header);
}

ft_status fuzz_parse(const uint8_t *bytes, size_t size, ft_error *error) {
    char *text = fuzz_string(bytes, size);
    const char *border = memchr(text, 1, size);
    fuzz_file(FT_ADAPTER_CONFIG, text, border != NULL ? (size_t)(border - text) : size);
    write_weights(border != NULL ? border + 1 : "");
    free(text);
    ft_stored_adapters adapters;
    const ft_status status = ft_stored_adapters_open(&adapters, scratch_path("").text, error);
    FT_ASSERT(status == FT_OK || status == FT_BAD_INPUT);
    if (status == FT_OK) {
        FT_ASSERT(adapters.lora.rank > 0 && adapters.target_count > 0);
        FT_ASSERT(adapters.lora.dropout >= 0 && adapters.lora.dropout < 1);
    }
    ft_stored_adapters_close(&adapters);
    return status;
}
