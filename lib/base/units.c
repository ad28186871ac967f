#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

ft_label ft_bytes_label(size_t bytes) {
    ft_label label;
    if (bytes >= 1024 * FT_GIB) {
        snprintf(label.text, sizeof label.text, "%.2f TiB", (double)bytes / 1024 / (double)FT_GIB);
    } else if (bytes >= FT_GIB) {
        snprintf(label.text, sizeof label.text, "%.2f GiB", (double)bytes / (double)FT_GIB);
    } else if (bytes >= FT_MIB) {
        snprintf(label.text, sizeof label.text, "%.*f MiB", bytes < 100 * FT_MIB ? 1 : 0,
                 (double)bytes / (double)FT_MIB);
    } else if (bytes >= FT_KIB) {
        snprintf(label.text, sizeof label.text, "%.0f KiB", (double)bytes / (double)FT_KIB);
    } else {
        snprintf(label.text, sizeof label.text, "%zu B", bytes);
    }
    return label;
}

ft_label ft_duration_label(double seconds) {
    ft_label label;
    const int whole = (int)fmin(fmax(seconds, 0) + 0.5, 1e9);
    if (whole >= 3600) {
        snprintf(label.text, sizeof label.text, "%d:%02d:%02d", whole / 3600, whole / 60 % 60,
                 whole % 60);
    } else {
        snprintf(label.text, sizeof label.text, "%d:%02d", whole / 60, whole % 60);
    }
    return label;
}

/* Bytes in one `unit`, or 0 if it is not a unit. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (*unit == '\0' || strcasecmp(unit, "B") == 0) {
        return 1;
    }
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    if (prefix == NULL) {
        return 0;
    }
    const double power = (double)(prefix - prefixes + 1);
    if (strcasecmp(unit + 1, "B") == 0) {
        return pow(1000, power);
    }
    return unit[1] == '\0' || strcasecmp(unit + 1, "iB") == 0 ? pow(1024, power) : 0;
}

bool ft_parse_bytes(const char *text, size_t *bytes) {
    char *unit = NULL;
    const double number = strtod(text, &unit);
    if (unit == text || unit != text + strspn(text, "0123456789.")) {
        return false;
    }
    const double size = number * unit_bytes(unit + strspn(unit, " "));
    if (!(size >= 1 && size < 0x1p62)) {
        return false;
    }
    *bytes = (size_t)size;
    return true;
}

double ft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
