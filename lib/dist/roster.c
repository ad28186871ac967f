#include "dist/roster.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"

static uint64_t identify_machine(const char *host) {
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    const bool known = file != NULL && fgets(boot, sizeof boot, file) != NULL;
    if (file != NULL) {
        fclose(file);
    }
    return ft_hash_text(0, known ? boot : host);
}

static ft_member describe_self(void) {
    ft_member self = {.pid = getpid()};
    gethostname(self.host, sizeof self.host - 1);
    self.machine = identify_machine(self.host);
    cpu_set_t cores[8] = {0};
    sched_getaffinity(0, sizeof cores, cores);
    self.cores = ft_hash(self.machine, cores, sizeof cores);
    return self;
}

ft_status ft_roster_create(ft_roster *roster, int rank, int ranks, ft_error *error) {
    *roster = (ft_roster){.rank = rank,
                          .ranks = ranks,
                          .members = calloc((size_t)ranks, sizeof *roster->members),
                          .links = calloc((size_t)ranks, sizeof *roster->links)};
    if (roster->members == NULL || roster->links == NULL) {
        ft_roster_destroy(roster);
        return FT_OUT_OF_MEMORY(error);
    }
    roster->members[rank] = describe_self();
    return FT_OK;
}

void ft_roster_destroy(ft_roster *roster) {
    for (int rank = 0; roster->links != NULL && rank < roster->ranks; rank++) {
        ft_link_close(&roster->links[rank]);
    }
    free(roster->members);
    free(roster->links);
    *roster = (ft_roster){0};
}

void ft_roster_send(ft_roster *roster, ft_message_kind kind, const void *bytes, size_t size) {
    for (int rank = 0; rank < roster->ranks; rank++) {
        ft_link_send(&roster->links[rank], kind, bytes, size);
    }
}

ft_rank_name ft_name_member(const ft_member *member, int rank) {
    ft_rank_name name;
    snprintf(name.text, sizeof name.text, "rank %d (pid %d on %.71s)", rank, member->pid,
             member->host);
    return name;
}

bool ft_verdict_read(const ft_message *message, ft_verdict *verdict) {
    if (!ft_message_read(message, FT_VERDICT, verdict, sizeof *verdict)) {
        return false;
    }
    verdict->error.message[sizeof verdict->error.message - 1] = '\0';
    return true;
}
