/* Stream sockets that never block, and that no program started from this one inherits. */
#ifndef FT_DIST_SOCKETS_H
#define FT_DIST_SOCKETS_H

#include "dist/deadline.h"
#include "dist/placement.h"

/* With an empty host, a Unix socket that has no file and vanishes with its process. Only processes
 * of the same user are connected there. */
typedef struct {
    char host[FT_HOST_BYTES];
    int port;
    uint64_t job; /* names the Unix socket */
} ft_endpoint;

enum { FT_ADDRESS_BYTES = 64 };

/* Listens on the host's address if it is given as one, or as localhost; a name may resolve
 * differently elsewhere, so then on all. Port 0 is replaced with a free one. */
ft_status ft_listen(ft_endpoint *endpoint, int *listener, ft_error *error);

/* -1 if nobody is waiting. */
int ft_accept(int listener);

/* Tries until it succeeds. If time runs out first, gives -1 and the latest *obstacle. */
int ft_connect(const ft_endpoint *endpoint, ft_deadline *deadline, const char **obstacle);

/* The numeric address of this end of a connection; empty for a Unix socket and on loopback. */
void ft_outward_address(int connection, char address[FT_ADDRESS_BYTES]);

/* False if the other end closes, or time runs out. */
bool ft_send_all(int connection, const void *bytes, size_t size, ft_deadline *deadline);
bool ft_receive_all(int connection, void *bytes, size_t size, ft_deadline *deadline);

#endif
