#include "agent/ggml/listener.h"

#include "agent/ggml/host.h"
#include "agent/ggml/session.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LAST_EVENTS_SECONDS = 3, FOLDER_BYTES = 4096 };

static int server = NONE;
static struct sockaddr_un address; /* its path is absolute, since the program may change folder */
static atomic_int connections[MOST_CONNECTIONS]; /* a socket plus 1, or 0 */

/* A batch job often inherits the variable from another machine, or from another user. */
static bool is_usable(const char *runtime) {
    struct stat status;
    if (!runtime || *runtime != '/' || stat(runtime, &status) != 0)
        return false;
    bool is_own_folder = S_ISDIR(status.st_mode) && status.st_uid == geteuid();
    return is_own_folder && access(runtime, W_OK | X_OK) == 0;
}

/* Made if need be. The caller frees the path. */
static char *private_folder(Error *error) {
    char folder[FOLDER_BYTES];
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *temporary = getenv("TMPDIR");
    if (is_usable(runtime))
        PRINT(folder, "%s/tenscope", runtime);
    else
        PRINT(folder, "%s/tenscope-%u", temporary && *temporary ? temporary : "/tmp",
              (unsigned)geteuid());
    struct stat status;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &status) != 0)
        return fail_null(error, "%s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return fail_null(error, "%s must be a folder of this user's that no one else can enter",
                         folder);
    char *absolute = *folder == '/' ? strdup(folder) : realpath(folder, NULL);
    return absolute ? absolute : fail_null(error, "%s: %s", folder, strerror(errno));
}

static bool set_address(struct sockaddr_un *to, const char *folder, const char *name) {
    *to = (struct sockaddr_un){.sun_family = AF_UNIX};
    PRINT(to->sun_path, "%s/%s", folder, name);
    return strlen(folder) + 1 + strlen(name) < sizeof to->sun_path;
}

/* Returns 0, or an errno. */
static int probe(const struct sockaddr_un *to) {
    int own = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (own == NONE)
        return errno;
    int cause = connect(own, (const struct sockaddr *)to, sizeof *to) == 0 ? 0 : errno;
    close(own);
    return cause;
}

/* A process that was killed leaves its socket behind. */
static void remove_stale(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        size_t digits = strspn(entry->d_name, "0123456789");
        struct sockaddr_un other;
        if (digits && strcmp(entry->d_name + digits, ".sock") == 0 &&
            set_address(&other, folder, entry->d_name) && probe(&other) == ECONNREFUSED)
            unlink(other.sun_path);
    }
    closedir(listing);
}

static bool open_socket(const char *folder, Error *error) {
    char name[32];
    struct sockaddr_un early; /* under its real name, it would look stale until it listens */
    PRINT(name, "%d.sock~", (int)getpid());
    if (!set_address(&early, folder, name))
        return fail(error, "%s is too long a path for a socket; set XDG_RUNTIME_DIR", folder);
    struct sockaddr_un final = early;
    final.sun_path[strlen(final.sun_path) - 1] = '\0';
    if (probe(&final) == 0)
        return fail(error, "another agent listens at %s", final.sun_path);
    unlink(early.sun_path);
    server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = server != NONE && bind(server, (struct sockaddr *)&early, sizeof early) == 0 &&
              listen(server, MOST_CONNECTIONS) == 0 && chmod(early.sun_path, 0600) == 0 &&
              rename(early.sun_path, final.sun_path) == 0;
    if (!ok) {
        error_set(error, "%s: %s", final.sun_path, strerror(errno));
        unlink(early.sun_path);
        return false;
    }
    address = final;
    return true;
}

static void *serve(void *argument) {
    atomic_int *slot = argument;
    int connection = *slot - 1;
    session_serve(connection, (Viewer)1 << (slot - connections));
    *slot = 0;
    close(connection);
    return NULL;
}

static bool is_own_user(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

/* Returns why not, or NULL. */
static const char *admit(int connection) {
    if (!is_own_user(connection))
        return "the process belongs to another user";
    for (atomic_int *slot = connections; slot < connections + MOST_CONNECTIONS; slot++) {
        if (*slot)
            continue;
        *slot = connection + 1;
        if (host_start_thread(serve, slot))
            return NULL;
        *slot = 0;
        break;
    }
    return "the process has too many connections";
}

static void *accept_all(void *unused) {
    enum { SHORTAGE_MS = 100 };
    for (;;) {
        int connection = accept4(server, NULL, NULL, SOCK_CLOEXEC);
        if (connection == NONE && (errno == EBADF || errno == ENOTSOCK || errno == EINVAL))
            return unused; /* the program has closed every descriptor */
        if (connection == NONE) {
            poll(NULL, 0, SHORTAGE_MS); /* of descriptors, for now */
            continue;
        }
        const char *refusal = admit(connection);
        if (refusal) {
            session_refuse(connection, refusal);
            close(connection);
        }
    }
}

bool listener_start(Error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    sessions_set_start(now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000);
    char *folder = private_folder(error);
    if (!folder)
        return false;
    remove_stale(folder);
    bool ok = open_socket(folder, error) &&
              (host_start_thread(accept_all, NULL) || fail(error, "no thread can be started"));
    free(folder);
    if (!ok) {
        listener_stop();
        listener_abandon();
    }
    return ok;
}

void listener_stop(void) {
    if (!*address.sun_path)
        return;
    unlink(address.sun_path);
    double deadline = host_now() + LAST_EVENTS_SECONDS;
    while (!sessions_end() && host_now() < deadline)
        poll(NULL, 0, 2);
}

void listener_abandon(void) {
    *address.sun_path = '\0';
    if (server != NONE)
        close(server);
    server = NONE;
    for (int i = 0; i < MOST_CONNECTIONS; i++) {
        int connection = atomic_exchange(&connections[i], 0) - 1;
        if (connection != NONE)
            close(connection);
    }
}
