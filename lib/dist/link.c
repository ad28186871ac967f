#include "dist/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 16384 };

typedef struct {
    uint32_t kind, size;
} message_header;

static size_t length_of(const ft_queue *queue) {
    return queue->end - queue->begin;
}

static bool make_room(ft_queue *queue, size_t size) {
    if (queue->begin > 0) {
        memmove(queue->bytes, queue->bytes + queue->begin, length_of(queue));
        queue->end -= queue->begin;
        queue->begin = 0;
    }
    if (queue->end + size <= queue->capacity) {
        return true;
    }
    char *larger = realloc(queue->bytes, 2 * queue->end + size);
    if (larger != NULL) {
        queue->bytes = larger;
        queue->capacity = 2 * queue->end + size;
    }
    return larger != NULL;
}

static void push(ft_queue *queue, const void *bytes, size_t size) {
    if (size > 0) {
        memcpy(queue->bytes + queue->end, bytes, size);
        queue->end += size;
    }
}

ft_link ft_link_over(int socket, size_t largest_message) {
    return (ft_link){.is_open = true, .socket = socket, .largest_message = largest_message};
}

void ft_link_close(ft_link *link) {
    if (link->is_open) {
        close(link->socket);
    }
    free(link->inbox.bytes);
    free(link->outbox.bytes);
    *link = (ft_link){0};
}

static bool is_usable(const ft_link *link) {
    return link->is_open && !link->is_broken;
}

/* A failure shows in reading too, and there it comes after the other end's last words. */
static void flush(ft_link *link) {
    ft_queue *outbox = &link->outbox;
    if (length_of(outbox) > 0) {
        const ssize_t sent =
            send(link->socket, outbox->bytes + outbox->begin, length_of(outbox), MSG_NOSIGNAL);
        outbox->begin += sent > 0 ? (size_t)sent : 0;
    }
}

void ft_link_send(ft_link *link, ft_message_kind kind, const void *bytes, size_t size) {
    const message_header header = {kind, (uint32_t)size};
    if (!is_usable(link)) {
        return;
    }
    if (!make_room(&link->outbox, sizeof header + size)) {
        link->is_broken = true;
        return;
    }
    push(&link->outbox, &header, sizeof header);
    push(&link->outbox, bytes, size);
    flush(link);
}

struct pollfd ft_link_poll(const ft_link *link) {
    return (struct pollfd){.fd = is_usable(link) ? link->socket : -1,
                           .events = length_of(&link->outbox) > 0 ? POLLIN | POLLOUT : POLLIN};
}

void ft_link_pump(ft_link *link) {
    if (!is_usable(link)) {
        return;
    }
    flush(link);
    ft_queue *inbox = &link->inbox;
    const ssize_t received = make_room(inbox, READ_BYTES)
                                 ? recv(link->socket, inbox->bytes + inbox->end, READ_BYTES, 0)
                                 : 0;
    if (received > 0) {
        inbox->end += (size_t)received;
    } else if (received == 0 || (errno != EAGAIN && errno != EINTR)) {
        link->is_broken = true;
    }
}

bool ft_link_receive(ft_link *link, ft_message *message) {
    ft_queue *inbox = &link->inbox;
    message_header header;
    if (length_of(inbox) < sizeof header) {
        return false;
    }
    memcpy(&header, inbox->bytes + inbox->begin, sizeof header);
    if (header.kind > FT_VERDICT || header.size > link->largest_message) {
        link->is_broken = true;
        return false;
    }
    if (length_of(inbox) < sizeof header + header.size) {
        return false;
    }
    *message = (ft_message){header.kind, inbox->bytes + inbox->begin + sizeof header, header.size};
    inbox->begin += sizeof header + header.size;
    return true;
}

bool ft_message_read(const ft_message *message, ft_message_kind kind, void *to, size_t size) {
    if (message->kind != kind || message->size != size) {
        return false;
    }
    memcpy(to, message->bytes, size);
    return true;
}
