#include "config/attempt.h"

#include <string.h>

static attempt latest;

static ft_status build(const char *path, const char *flags) {
    char text[1024];
    char *arguments[64];
    int count = 0;
    snprintf(text, sizeof text, "%s", flags);
    for (char *rest = *text == '\0' ? NULL : text; rest != NULL;) {
        REQUIRE(count < (int)FT_COUNT(arguments));
        arguments[count++] = strsep(&rest, " ");
    }
    FT_TRY(ft_config_create(&latest.config, &latest.error));
    FT_TRY(ft_config_load(latest.config, path, &latest.warnings.log, &latest.error));
    FT_TRY(ft_config_apply_flags(latest.config, count, arguments, &latest.error));
    return ft_config_finish(latest.config, &latest.warnings.log, &latest.error);
}

const attempt *attempt_file(const char *path, const char *flags) {
    ft_config_free(latest.config);
    latest = (attempt){0};
    capture_log(&latest.warnings);
    latest.status = build(path, flags);
    return &latest;
}

const attempt *attempt_members(const char *members, const char *flags) {
    char text[2048];
    snprintf(text, sizeof text, "{'model_name_or_path': 't5'%s%s}", *members == '\0' ? "" : ", ",
             members);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    const ft_path path = scratch_file("job.json", text);
    return attempt_file(path.text, flags);
}

ft_config *accepted(const char *members, const char *flags) {
    const attempt *tried = attempt_members(members, flags);
    REQUIRE_OK(tried->status, tried->error);
    EXPECT(*tried->warnings.text == '\0', "%s %s: %s", members, flags, tried->warnings.text);
    return tried->config;
}

void expect_refusal(const attempt *tried, const char *message_part) {
    if (EXPECT(tried->status == FT_BAD_INPUT, "no refusal with \"%s\"", message_part)) {
        EXPECT_CONTAINS(tried->error.message, message_part);
    }
}
