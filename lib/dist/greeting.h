/* What is said at the rendezvous, apart from the sockets that carry it. */
#ifndef FT_DIST_GREETING_H
#define FT_DIST_GREETING_H

#include "dist/roster.h"

/* The fields before `ranks` never change, so that any two versions can tell that they differ. */
typedef struct {
    uint64_t job;
    char version[24];
    int32_t rank, ranks;
    ft_member member;
} ft_greeting;

ft_greeting ft_greeting_from(const ft_roster *roster, uint64_t job);

/* ---- On rank 0 ----------------------------------------------------------------------------- */

static inline bool ft_is_absent(const ft_roster *roster, int rank) {
    return rank > 0 && rank < roster->ranks && !roster->links[rank].is_open;
}

/* False unless the message is a greeting, of any version. */
bool ft_greeting_job(const ft_message *message, uint64_t *job);

/* For a greeting with our job's id. Refuses any but that of an absent rank of the same version. */
ft_status ft_greeting_read(const ft_message *message, const ft_roster *roster,
                           ft_greeting *greeting, ft_error *error);

/* ---- On the others ------------------------------------------------------------------------- */

typedef enum { FT_UNANSWERED, FT_ADMITTED, FT_COMPLETE, FT_REFUSED } ft_admission;

/* One message from rank 0. It may name the absentees, who become the deadline's subject; or fill
 * in the roster's members; or give the refusal. */
ft_admission ft_answer_read(const ft_message *message, ft_roster *roster, ft_deadline *deadline,
                            ft_verdict *refusal);

#endif
