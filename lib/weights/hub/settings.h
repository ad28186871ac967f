/* The settings of huggingface_hub, from the options and the environment. */
#ifndef FT_WEIGHTS_HUB_SETTINGS_H
#define FT_WEIGHTS_HUB_SETTINGS_H

#include "weights/source.h"

typedef struct {
    char endpoint[1024]; /* without a final slash */
    char token[2048];    /* empty if there is none */
    ft_path cache;
    const char *certificates; /* a CA bundle, or NULL for the system's */
    bool offline;
    long answer_seconds; /* for connecting, and for a file's metadata */
    long stall_seconds;  /* for a download that makes no progress */
    double retry_seconds;
} ft_hub_settings;

ft_status ft_hub_settings_read(const ft_source_options *options, ft_hub_settings *settings,
                               ft_error *error);

#endif
