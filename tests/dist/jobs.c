#include "dist/jobs.h"

#include <arpa/inet.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

enum { COMMAND_SIZE = 4096, PATIENCE_SECONDS = 50, POLL_MILLISECONDS = 5 };

job start_job(const char *format, ...) {
    static int count;
    char command[COMMAND_SIZE] = "exec env ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command + strlen(command), sizeof command - strlen(command), format, arguments);
    va_end(arguments);

    char name[32];
    snprintf(name, sizeof name, "job-%d", count++);
    job self = {.output = scratch_file(name, "")};
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* orphans come to us, and so can be waited for */
    fflush(NULL);
    self.pid = fork();
    REQUIRE(self.pid >= 0);
    if (self.pid == 0) {
        if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
            chdir(FT_SOURCE_DIR) == 0 && freopen(self.output.text, "a", stdout) != NULL &&
            dup2(STDOUT_FILENO, STDERR_FILENO) >= 0) {
            execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        }
        _exit(127);
    }
    setpgid(self.pid, self.pid);
    return self;
}

job start_training(const char *name, const char *variables, const char *format, ...) {
    char settings[COMMAND_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(settings, sizeof settings, format, arguments);
    va_end(arguments);
    return start_job("%s " PROGRAM " train --logging-steps 1 --overwrite-output-dir "
                     "--resume-from-checkpoint false "
                     "--output-dir '%s' --gradients-file '%s' %s",
                     variables, scratch_path(name).text,
                     run_file(name, "gradients.safetensors").text, settings);
}

job start_node(const char *name, int node, int port, const char *settings) {
    return start_training(name, "",
                          CPU_JOB "--nnodes 2 --node-rank %d --master-addr 127.0.0.1 "
                                  "--master-port %d %s",
                          node, port, settings);
}

static size_t read_start(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "re");
    const size_t length = file != NULL ? fread(text, 1, size - 1, file) : 0;
    text[length] = '\0';
    if (file != NULL) {
        fclose(file);
    }
    return length;
}

static void pause_or_give_up(job *self, double started) {
    poll(NULL, 0, POLL_MILLISECONDS);
    read_start(self->output.text, self->text, sizeof self->text);
    if (ft_now() - started > PATIENCE_SECONDS) {
        kill(-self->pid, SIGKILL);
        fputs(self->text, stderr);
        end_test_at(__FILE__, __LINE__, "the job hangs");
    }
}

void await_text(job *self, const char *text) {
    for (const double started = ft_now(); strstr(self->text, text) == NULL;) {
        pause_or_give_up(self, started);
    }
}

void finish_job(job *self) {
    const double started = ft_now();
    int ending = 0;
    while (waitpid(self->pid, &ending, WNOHANG) == 0) {
        pause_or_give_up(self, started);
    }
    self->status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
    /* A launcher waits for its workers, unless it is killed: then the kernel ends them. */
    while (self->status == 128 + SIGKILL && waitpid(-self->pid, NULL, WNOHANG) >= 0) {
        pause_or_give_up(self, started);
    }
    read_start(self->output.text, self->text, sizeof self->text);
    EXPECT(kill(-self->pid, SIGKILL) != 0, "a process was left by: %s", self->text);
    /* A launcher gives the status of the job, which hides that of a worker with a leak. */
    EXPECT(strstr(self->text, "Sanitizer") == NULL, "%s", self->text);
}

void expect_failure(job *self, int status, const char *text) {
    finish_job(self);
    EXPECT(self->status == status, "status %d instead of %d: %s", self->status, status, self->text);
    EXPECT(count_occurrences(self->text, "error: ") == 1, "not one error: %s", self->text);
    EXPECT_CONTAINS(self->text, text);
}

void expect_success(job *self) {
    finish_job(self);
    EXPECT(self->status == 0, "status %d: %s", self->status, self->text);
}

pid_t worker_of(const job *self, int rank) {
    static char environment[1 << 17];
    char wanted[32];
    const size_t length = (size_t)snprintf(wanted, sizeof wanted, "FT_RANK=%d", rank) + 1;
    glob_t paths;
    REQUIRE(glob("/proc/[0-9]*", 0, NULL, &paths) == 0);
    pid_t found = 0;
    for (size_t i = 0; i < paths.gl_pathc && found == 0; i++) {
        const pid_t pid = (pid_t)strtol(paths.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        if (getpgid(pid) == self->pid) {
            char path[64];
            snprintf(path, sizeof path, "/proc/%d/environ", pid);
            const size_t size = read_start(path, environment, sizeof environment);
            found = memmem(environment, size, wanted, length) != NULL ? pid : 0;
        }
    }
    globfree(&paths);
    REQUIRE(found > 0);
    return found;
}

static int bind_to_loopback(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(bound, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(getsockname(bound, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return bound;
}

int listen_on_loopback(int *port) {
    const int listener = bind_to_loopback(port);
    REQUIRE(listen(listener, 8) == 0);
    return listener;
}

/* The socket stays open, so that the kernel gives its port to nobody who asks for any. Since it
 * does not listen, rank 0 can still bind there. */
int free_port(void) {
    int port = 0;
    const int holder = bind_to_loopback(&port);
    REQUIRE(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    return port;
}

ft_path t5_small_config(void) {
    return scratch_file("t5-small/config.json",
                        "{\"model_type\": \"t5\", \"vocab_size\": 32128, \"d_model\": 512, "
                        "\"d_kv\": 64, \"d_ff\": 2048, \"num_heads\": 8, \"num_layers\": 6}");
}
