#include "dist/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "dist/probe.h"
#include "dist/roster.h"

#define VERDICT_PIPE "FT_VERDICT_FD"
/* From the first worker's failure until the rest are killed; longer than their own last resort. */
#define GRACE_SECONDS 3.0

_Static_assert(sizeof(ft_verdict) <= PIPE_BUF, "the verdicts of two workers must not interleave");

bool ft_tell_launcher(ft_status status, const ft_error *error) {
    const char *pipe = getenv(VERDICT_PIPE);
    ft_verdict verdict = {status, {""}};
    ft_error_set(&verdict.error, "%s", error->message);
    return pipe != NULL &&
           write((int)strtol(pipe, NULL, 10), &verdict, sizeof verdict) == sizeof verdict;
}

typedef struct {
    const ft_config *config;
    char *const *arguments;
    int workers, first_rank;
    char job[24]; /* empty across nodes, whose launchers have no secret in common */
    int verdicts[2];
    sigset_t awaited, original_mask;

    pid_t pids[FT_MAX_RANKS]; /* 0 once ended */
    int running;
    int signal_number; /* the first that we were sent */
    bool is_killing;
    double failed_at;   /* 0 until a worker fails */
    ft_verdict death;   /* what we can tell of the failure ourselves */
    bool was_signalled; /* whether that is a signal */
} launcher;

/* ---- Starting ------------------------------------------------------------------------------ */

static bool set_number(const char *name, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return setenv(name, text, 1) == 0;
}

/* Runs in the child, and returns only if it fails. */
static void become_worker(const launcher *self, int local_rank) {
    if (set_number("FT_RANK", self->first_rank + local_rank) &&
        set_number("FT_WORLD_SIZE", self->workers * self->config->nnodes) &&
        set_number("FT_LOCAL_RANK", local_rank) &&
        set_number("FT_LOCAL_WORLD_SIZE", self->workers) && setenv("FT_JOB", self->job, 1) == 0 &&
        set_number(VERDICT_PIPE, self->verdicts[1]) && fcntl(self->verdicts[1], F_SETFD, 0) == 0 &&
        sigprocmask(SIG_SETMASK, &self->original_mask, NULL) == 0) {
        /* By its real name if it still has it, which is the name that ps and top then show. */
        char program[PATH_MAX] = "";
        if (readlink("/proc/self/exe", program, sizeof program - 1) > 0) {
            execv(program, self->arguments);
        }
        execv("/proc/self/exe", self->arguments);
    }
    ft_verdict verdict = {FT_FAILED, {""}};
    ft_error_set(&verdict.error, "cannot start a worker: %s; check that /proc is mounted",
                 strerror(errno));
    (void)!write(self->verdicts[1], &verdict, sizeof verdict);
}

static ft_status start_workers(launcher *self, ft_error *error) {
    for (int i = 0; i < self->workers; i++) {
        const pid_t child = ft_fork_dependent();
        if (child == 0) {
            become_worker(self, i);
            _exit(FT_FAILED);
        }
        if (child < 0) {
            return FT_FAIL(error, FT_FAILED,
                           "cannot start rank %d: %s; lower nproc_per_node, or raise `ulimit -u`",
                           self->first_rank + i, strerror(errno));
        }
        self->pids[i] = child;
        self->running++;
    }
    return FT_OK;
}

/* ---- Supervising --------------------------------------------------------------------------- */

static void signal_workers(const launcher *self, int signal_number) {
    for (int i = 0; i < self->workers; i++) {
        if (self->pids[i] != 0) {
            kill(self->pids[i], signal_number);
        }
    }
}

static void kill_workers(launcher *self) {
    self->is_killing = true;
    signal_workers(self, SIGKILL);
}

static void explain_death(launcher *self, int worker, int ending) {
    ft_member member = {.pid = self->pids[worker]};
    gethostname(member.host, sizeof member.host - 1);
    const ft_rank_name name = ft_name_member(&member, self->first_rank + worker);
    ft_error *error = &self->death.error;
    self->death.status = FT_FAILED;
    if (WIFEXITED(ending)) {
        ft_error_set(error, "%s has died with status %d; see the output above", name.text,
                     WEXITSTATUS(ending));
        return;
    }
    ft_error_set(error, "%s has died of signal %d (%s); %s", name.text, WTERMSIG(ending),
                 strsignal(WTERMSIG(ending)),
                 WTERMSIG(ending) == SIGKILL
                     ? "if `dmesg` shows that the kernel sent it for lack of memory, lower "
                       "nproc_per_node or free some"
                     : "unless somebody sent it, this is a fault in ft-seq2seq or in a library");
}

static void note_ending(launcher *self, int worker, int ending) {
    if (ending != 0 && self->failed_at == 0) {
        self->failed_at = ft_now();
    }
    /* Only we know which signal it was, so this outranks what the other workers have to say. */
    const bool is_news = WIFSIGNALED(ending) ? !self->is_killing : ending != 0;
    if (is_news && (self->death.status == FT_OK || (WIFSIGNALED(ending) && !self->was_signalled))) {
        explain_death(self, worker, ending);
        self->was_signalled = WIFSIGNALED(ending);
    }
    self->pids[worker] = 0;
    self->running--;
}

static void reap_workers(launcher *self) {
    for (int i = 0; i < self->workers; i++) {
        int ending = 0;
        if (self->pids[i] != 0 && waitpid(self->pids[i], &ending, WNOHANG) > 0) {
            note_ending(self, i, ending);
        }
    }
}

static void supervise(launcher *self) {
    const struct timespec tick = {.tv_nsec = 100000000};
    for (reap_workers(self); self->running > 0; reap_workers(self)) {
        if (self->failed_at > 0 && ft_now() - self->failed_at > GRACE_SECONDS) {
            kill_workers(self);
        }
        siginfo_t received;
        if (sigtimedwait(&self->awaited, &received, &tick) < 0 || received.si_signo == SIGCHLD) {
            continue;
        }
        self->signal_number = self->signal_number != 0 ? self->signal_number : received.si_signo;
        /* Ctrl-C at a terminal has reached the workers already. */
        if (received.si_signo != SIGINT || received.si_code != SI_KERNEL) {
            signal_workers(self, received.si_signo);
        }
        signal_workers(self, SIGCONT);
    }
}

static ft_status explain_outcome(const launcher *self, ft_error *error) {
    ft_verdict verdict = self->death;
    if (self->failed_at > 0 && self->signal_number != 0) {
        raise(self->signal_number); /* pending until the mask is restored */
        return FT_FAIL(error, FT_FAILED, "stopped by signal %d (%s)", self->signal_number,
                       strsignal(self->signal_number));
    }
    ft_verdict told;
    if (!self->was_signalled && read(self->verdicts[0], &told, sizeof told) == sizeof told) {
        verdict = told;
    }
    *error = verdict.error;
    return verdict.status;
}

/* Signals that were ignored, as under nohup, stay so. */
static void block_signals(launcher *self) {
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1};
    sigemptyset(&self->awaited);
    sigaddset(&self->awaited, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, children vanish without their statuses */
    for (size_t i = 0; i < FT_COUNT(passed_on); i++) {
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&self->awaited, passed_on[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &self->awaited, &self->original_mask);
}

ft_status ft_launch(const ft_config *config, int workers, char *const *arguments, ft_error *error) {
    if ((int64_t)workers * config->nnodes > FT_MAX_RANKS) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "a job has at most %d ranks; lower nproc_per_node or nnodes", FT_MAX_RANKS);
    }
    launcher self = {.config = config,
                     .arguments = arguments,
                     .workers = workers,
                     .first_rank = config->node_rank * workers};
    uint64_t secret = 0;
    if (getrandom(&secret, sizeof secret, 0) < 0 ||
        pipe2(self.verdicts, O_CLOEXEC | O_NONBLOCK) != 0) {
        return FT_FAIL(error, FT_FAILED, "cannot prepare the workers: %s", strerror(errno));
    }
    if (config->nnodes == 1) {
        snprintf(self.job, sizeof self.job, "%016" PRIx64, secret);
    }
    block_signals(&self);
    ft_status status = start_workers(&self, error);
    if (status != FT_OK) {
        kill_workers(&self);
    }
    supervise(&self);
    if (status == FT_OK) {
        status = explain_outcome(&self, error);
    }
    sigprocmask(SIG_SETMASK, &self.original_mask, NULL);
    close(self.verdicts[0]);
    close(self.verdicts[1]);
    return status;
}
