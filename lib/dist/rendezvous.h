/* How the ranks of a job find each other.
 *
 *     rank r                        rank 0
 *       | -- greeting ------------->  |   ignored unless it carries the job's id
 *       | <------------- absentees -- |   whenever a rank joins
 *       | <---------------- roster -- |   when the last has; or a verdict, if that cannot be
 */
#ifndef FT_DIST_RENDEZVOUS_H
#define FT_DIST_RENDEZVOUS_H

#include "dist/roster.h"

/* Fills in the roster's members and links. */
ft_status ft_rendezvous(ft_roster *roster, const ft_placement *placement, ft_deadline *deadline,
                        ft_error *error);

/* ---- Between rendezvous.c and reception.c, which is rank 0's side --------------------------- */

enum { FT_LARGEST_MESSAGE = 1 << 28 };

ft_status ft_receive_ranks(ft_roster *roster, int listener, uint64_t job, ft_deadline *deadline,
                           ft_error *error);

#define FT_ADVICE_ON_ABSENTEES                                                                     \
    "start every node with the same nnodes, nproc_per_node, master_addr, master_port and "         \
    "rdzv_id, look for errors in their output"

#endif
