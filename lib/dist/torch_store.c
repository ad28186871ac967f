/* torchrun's agent holds MASTER_PORT for a key-value store, so we are its client. A request is an
 * opcode byte and its arguments; integers are native, and a string is a 64-bit length and its
 * bytes. This is the protocol of PyTorch 2.2 and later. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "dist/notice.h"
#include "dist/sockets.h"

typedef enum { VALIDATE = 0, SET = 1, GET = 3, WAIT = 6 } opcode;

typedef struct {
    int connection;
    ft_deadline *deadline;
} store_client;

static bool put(const store_client *store, const void *bytes, size_t size) {
    return ft_send_all(store->connection, bytes, size, store->deadline);
}

static bool take(const store_client *store, void *bytes, size_t size) {
    return ft_receive_all(store->connection, bytes, size, store->deadline);
}

static bool put_opcode(const store_client *store, opcode code) {
    return put(store, &(uint8_t){code}, 1);
}

static bool put_count(const store_client *store, uint64_t count) {
    return put(store, &count, sizeof count);
}

static bool put_string(const store_client *store, const char *text) {
    return put_count(store, strlen(text)) && put(store, text, strlen(text));
}

/* In one piece: the store forgets that a client is new once it has seen any byte, and hangs up if
 * the rest was not there yet. Other requests may arrive in parts. */
static bool validate(const store_client *store) {
    const uint32_t magic = 0x3c85f7ce;
    uint8_t request[1 + sizeof magic] = {VALIDATE};
    memcpy(request + 1, &magic, sizeof magic);
    return put(store, request, sizeof request);
}

static bool set(const store_client *store, const char *key, const char *value) {
    return put_opcode(store, SET) && put_string(store, key) && put_string(store, value);
}

static bool await(const store_client *store, const char *key) {
    uint8_t answer = 1;
    return put_opcode(store, WAIT) && put_count(store, 1) && put_string(store, key) &&
           take(store, &answer, 1) && answer == 0;
}

static bool get(const store_client *store, const char *key, char value[FT_NOTICE_BYTES]) {
    uint64_t size = 0;
    if (!put_opcode(store, GET) || !put_string(store, key) || !take(store, &size, sizeof size) ||
        size >= FT_NOTICE_BYTES) {
        return false;
    }
    value[size] = '\0';
    return take(store, value, size);
}

ft_status ft_pass_notice_over_store(int connection, const ft_placement *placement,
                                    char notice[FT_NOTICE_BYTES], ft_deadline *deadline,
                                    ft_error *error) {
    const store_client store = {connection, deadline};
    /* The store outlives restarts of the workers, and the job's id changes with each. */
    char key[64];
    snprintf(key, sizeof key, "/ft-seq2seq/%016" PRIx64, placement->job);
    ft_wait_for(deadline, "rank 0, through torchrun's store at %s:%d", placement->host,
                placement->port);
    if (validate(&store) && (placement->rank != 0 || set(&store, key, notice)) &&
        await(&store, key) && get(&store, key, notice)) {
        return FT_OK;
    }
    if (!ft_has_time_left(deadline)) {
        return ft_give_up(deadline, "see the output of its node", error);
    }
    return FT_FAIL(error, FT_FAILED,
                   "torchrun's store at %s:%d has ended or is not understood; use PyTorch 2.2 or "
                   "later, or start ft-seq2seq with --nnodes instead of torchrun",
                   placement->host, placement->port);
}

ft_status ft_pass_notice_by_torch_store(const ft_placement *placement, char notice[FT_NOTICE_BYTES],
                                        ft_deadline *deadline, ft_error *error) {
    ft_endpoint endpoint = {.port = placement->port};
    memcpy(endpoint.host, placement->host, sizeof endpoint.host);
    ft_wait_for(deadline, "torchrun's store at %s:%d", endpoint.host, endpoint.port);
    const int connection = ft_connect(&endpoint, deadline, &(const char *){NULL});
    if (connection < 0) {
        return ft_give_up(deadline, "check MASTER_ADDR and the firewall", error);
    }
    const ft_status status =
        ft_pass_notice_over_store(connection, placement, notice, deadline, error);
    close(connection);
    return status;
}
