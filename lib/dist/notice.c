#include "dist/notice.h"

#include <inttypes.h>
#include <stdlib.h>

void ft_notice_write(const ft_endpoint *endpoint, char notice[FT_NOTICE_BYTES]) {
    snprintf(notice, FT_NOTICE_BYTES, "%" PRIx64 ",%d,%s", endpoint->job, endpoint->port,
             endpoint->host);
}

ft_status ft_notice_read(const char *notice, ft_endpoint *endpoint, ft_error *error) {
    char *rest = NULL;
    endpoint->job = strtoull(notice, &rest, 16);
    const long port = *rest == ',' ? strtol(rest + 1, &rest, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *rest != ',') {
        return FT_FAIL(error, FT_FAILED,
                       "the launcher has passed on \"%s\" as the address of rank 0; install the "
                       "same version of ft-seq2seq on every host",
                       notice);
    }
    endpoint->port = (int)port;
    snprintf(endpoint->host, sizeof endpoint->host, "%s", rest + 1);
    return FT_OK;
}
