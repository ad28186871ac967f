/* gpusim: makes the session's folder, runs the command with the simulator preloaded, and fails if
 * any process under it met a fault. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "launcher/arguments.h"

static const int forwarded_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static bool find_library(char path[PATH_MAX]) {
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        return false;
    }
    *strrchr(self, '/') = '\0';
    return snprintf(path, PATH_MAX, "%s/" GPUSIM_LIBRARY, self) < PATH_MAX &&
           access(path, R_OK) == 0;
}

static session *create_session(int folder, const session_options *chosen) {
    int file = openat(folder, SESSION_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof(session)) != 0) {
        return NULL;
    }
    session *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (shared == MAP_FAILED) {
        return NULL;
    }
    shared->options = *chosen;
    shared->launcher = getpid();
    return shared;
}

/* dlsym on a library's own handle bypasses preloading, so the library also stands in the search
 * path under the names that programs dlopen. A file that is no library fails the search. */
static bool link_library(int folder, const char *library, bool no_nvml) {
    return symlinkat(library, folder, GPUSIM_LIBRARY) == 0 &&
           symlinkat(library, folder, "libnccl.so.2") == 0 &&
           symlinkat(no_nvml ? SESSION_FILE : library, folder, "libnvidia-ml.so.1") == 0;
}

static bool prepend_to_variable(const char *name, const char *entry) {
    const char *rest = getenv(name);
    char *value;
    if (asprintf(&value, "%s%s%s", entry, rest && *rest ? ":" : "", rest ? rest : "") < 0) {
        return false;
    }
    bool done = setenv(name, value, 1) == 0;
    free(value);
    return done;
}

static _Noreturn void become_command(char **command, const char *folder) {
    char library[PATH_MAX + sizeof "/" GPUSIM_LIBRARY];
    snprintf(library, sizeof library, "%s/" GPUSIM_LIBRARY, folder);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (setenv(SESSION_VARIABLE, folder, 1) == 0 &&
        setenv("NVTX_INJECTION64_PATH", library, 1) == 0 &&
        prepend_to_variable("LD_LIBRARY_PATH", folder) &&
        prepend_to_variable("LD_PRELOAD", library)) {
        execvp(command[0], command);
    }
    fprintf(stderr, "gpusim: cannot run %s: %s\n", command[0], strerror(errno));
    _exit(127);
}

/* Returns the command's status as a shell would. */
static int run(char **command, const char *folder) {
    sigset_t awaited, earlier;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < FT_COUNT(forwarded_signals); i++) {
        sigaddset(&awaited, forwarded_signals[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &earlier);
    pid_t child = fork();
    if (child < 0) {
        perror("gpusim: fork");
        return 1;
    }
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &earlier, NULL);
        become_command(command, folder);
    }
    int status;
    while (waitpid(child, &status, WNOHANG) != child) {
        siginfo_t details;
        int number = sigwaitinfo(&awaited, &details);
        if (number > 0 && number != SIGCHLD && details.si_code != SI_KERNEL) {
            kill(child, number); /* what the terminal sends reaches the command by itself */
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void remove_folder(DIR *folder, const char *path) {
    for (struct dirent *entry; (entry = readdir(folder));) {
        unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    rmdir(path);
}

int main(int argc, char **argv) {
    static session_options chosen;
    char **command = parse_arguments(argc, argv, &chosen);

    char library[PATH_MAX], path[PATH_MAX];
    if (!find_library(library)) {
        fputs("gpusim: " GPUSIM_LIBRARY " must lie beside this program\n", stderr);
        return 1;
    }
    const char *temporary = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/gpusim-XXXXXX", temporary ? temporary : "/tmp");
    DIR *folder = mkdtemp(path) ? opendir(path) : NULL;
    if (!folder) {
        fprintf(stderr, "gpusim: cannot create %s: %s\n", path, strerror(errno));
        return 1;
    }

    int status = 1;
    session *shared = create_session(dirfd(folder), &chosen);
    if (shared && link_library(dirfd(folder), library, chosen.inject.no_nvml)) {
        status = run(command, path);
        status = shared->faults > 0 ? FAULT_STATUS : status;
    } else {
        fprintf(stderr, "gpusim: cannot write in %s: %s\n", path, strerror(errno));
    }
    remove_folder(folder, path);
    return status;
}
