/* A connection between rank 0 and another rank. It carries small messages and never waits: what
 * cannot be sent yet is kept, and what arrives is kept until a message is whole.
 *
 * Structs travel as they lie in memory. The greeting makes sure of one version and byte order. */
#ifndef FT_DIST_LINK_H
#define FT_DIST_LINK_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FT_GREETING,   /* to rank 0: who is calling */
    FT_ABSENTEES,  /* from rank 0: text that names the ranks yet to join */
    FT_ROSTER,     /* from rank 0: an ft_member for each rank */
    FT_PULSE,      /* both ways, steadily: an ft_pulse */
    FT_SHARE,      /* to rank 0: one rank's bytes in an exchange; from rank 0: those of all */
    FT_STOP_CALL,  /* both ways: a signal has come, and how far the sender has got */
    FT_STOP_POINT, /* from rank 0: how far all are to go */
    FT_VERDICT,    /* to rank 0: how one rank has ended; from rank 0: how the job has */
} ft_message_kind;

typedef struct {
    ft_message_kind kind;
    const char *bytes; /* unaligned, and valid until the link is next pumped or closed */
    size_t size;
} ft_message;

typedef struct {
    char *bytes;
    size_t begin, end, capacity;
} ft_queue;

/* A zeroed link is a closed one, and everything may be done to it. */
typedef struct {
    bool is_open;
    bool is_broken; /* by the other end, or by nonsense; earlier messages can still be read */
    int socket;
    size_t largest_message;
    ft_queue inbox, outbox;
} ft_link;

ft_link ft_link_over(int socket, size_t largest_message);
void ft_link_close(ft_link *link);

void ft_link_send(ft_link *link, ft_message_kind kind, const void *bytes, size_t size);

/* What to wait for before pumping again. */
struct pollfd ft_link_poll(const ft_link *link);
/* Sends and receives what it can. */
void ft_link_pump(ft_link *link);
/* Takes the next whole message, if there is one. */
bool ft_link_receive(ft_link *link, ft_message *message);

/* Copies the message out if it is of this kind and size. */
bool ft_message_read(const ft_message *message, ft_message_kind kind, void *to, size_t size);

#endif
