/* Who is in a job. */
#ifndef FT_DIST_ROSTER_H
#define FT_DIST_ROSTER_H

#include "dist/link.h"
#include "dist/sockets.h"

typedef struct {
    char host[72];
    char address[FT_ADDRESS_BYTES]; /* where the others reach it; empty if all are on one host */
    int32_t pid;
    uint64_t machine; /* equal for ranks that run under one kernel, in containers or not */
    uint64_t cores;   /* equal for ranks that may run on the same ones of its processors */
} ft_member;

/* Rank 0 has a link to each other rank, and they have one to rank 0. The rest are closed. */
typedef struct {
    int rank, ranks;
    ft_member *members; /* [ranks] */
    ft_link *links;     /* [ranks] */
} ft_roster;

/* Knows only itself so far. */
ft_status ft_roster_create(ft_roster *roster, int rank, int ranks, ft_error *error);
void ft_roster_destroy(ft_roster *roster);

/* To every rank that this one has a link to. */
void ft_roster_send(ft_roster *roster, ft_message_kind kind, const void *bytes, size_t size);

/* Returned by value, so that it can stand in an argument list. */
typedef struct {
    char text[128];
} ft_rank_name;

/* "rank 3 (pid 4121 on gpu008)" */
ft_rank_name ft_name_member(const ft_member *member, int rank);

/* How a rank or a job has ended. */
typedef struct {
    ft_status status;
    ft_error error;
} ft_verdict;

bool ft_verdict_read(const ft_message *message, ft_verdict *verdict);

#endif
