#include "io/remote/transfers.h"

#include "base/platform.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#include <uv.h>

enum {
    LOOK_MS = 25, /* between looks for cancelled and stalled transfers */
    IDLE_MS = 60 * 1000,
    KEPT_CONNECTIONS = 128,
    BUSY_LINK_PATIENCE = 6, /* times the usual, while other transfers get bytes */
};

/* On the stack of the thread that waits for it. */
typedef struct Transfer {
    Exchange *exchange;
    const Progress *progress; /* of that thread, or NULL */
    struct Transfer *next;
    pthread_cond_t ended;
    bool has_ended;
} Transfer;

static CURLM *multi;
static uv_thread_t thread; /* musl gives a plain pthread only 128 KB of stack */
static bool has_started;
static int bell[2]; /* a pipe that wakes the thread; libcurl has its own only since 7.68 */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Transfer *first_queued;
static Transfer **end_of_queue = &first_queued;
static bool is_stopping;
static bool is_ringing; /* the bell holds one byte */

/* The thread's own. */
static VEC(Transfer *) running;
static int64_t last_byte_ms;

/* With the lock held. */
static void wake_thread(void) {
    if (!is_ringing)
        is_ringing = write(bell[1], "", 1) == 1;
}

static void hand_back(Transfer *transfer) {
    pthread_mutex_lock(&lock);
    transfer->has_ended = true;
    pthread_cond_signal(&transfer->ended);
    pthread_mutex_unlock(&lock);
}

static void begin(Transfer *transfer) {
    Exchange *exchange = transfer->exchange;
    if (exchange_begin(exchange) && libcurl.multi_add_handle(multi, exchange->easy) == CURLM_OK) {
        vec_push(&running, transfer);
        return;
    }
    exchange_end(exchange, CURLE_FAILED_INIT);
    hand_back(transfer);
}

static void end(int index, CURLcode code) {
    Transfer *transfer = running.items[index];
    running.items[index] = running.items[--running.count];
    libcurl.multi_remove_handle(multi, transfer->exchange->easy);
    exchange_end(transfer->exchange, code);
    hand_back(transfer);
}

/* False once the process is ending. */
static bool begin_queued(void) {
    pthread_mutex_lock(&lock);
    if (is_ringing)
        is_ringing = read(bell[0], &(char){0}, 1) != 1;
    Transfer *next = first_queued;
    first_queued = NULL;
    end_of_queue = &first_queued;
    bool goes_on = !is_stopping;
    pthread_mutex_unlock(&lock);
    while (next) {
        Transfer *transfer = next;
        next = transfer->next;
        begin(transfer);
    }
    return goes_on;
}

static void end_finished(void) {
    for (CURLMsg *message; (message = libcurl.multi_info_read(multi, &(int){0}));) {
        for (int i = 0; i < running.count; i++) {
            if (running.items[i]->exchange->easy == message->easy_handle) {
                end(i, message->data.result);
                break;
            }
        }
    }
}

/* On a slow link, transfers starve each other for a while. Starting those again would not help. */
static bool has_stalled(const Exchange *exchange, int64_t now) {
    int64_t patience = request_stall_seconds(exchange->request) * INT64_C(1000);
    if (now - last_byte_ms < patience)
        patience *= BUSY_LINK_PATIENCE;
    return now - exchange->heard_ms >= patience;
}

static void note_last_byte(void) {
    for (int i = 0; i < running.count; i++) {
        const Exchange *exchange = running.items[i]->exchange;
        if (exchange->head_bytes > 0)
            last_byte_ms = MAX(last_byte_ms, exchange->heard_ms);
    }
}

static void end_hopeless(int64_t now) {
    for (int i = running.count - 1; i >= 0; i--) {
        Exchange *exchange = running.items[i]->exchange;
        const Progress *progress = running.items[i]->progress;
        if (progress && progress->cancelled) {
            exchange->ending = ENDED_CANCELLED;
            end(i, CURLE_OK);
        } else if (has_stalled(exchange, now)) {
            /* A connection of HTTP/2 would outlive its streams, and stall the next ones. */
            libcurl.easy_setopt(exchange->easy, CURLOPT_FORBID_REUSE, 1L);
            exchange->ending = ENDED_STALLED;
            end(i, CURLE_OK);
        }
    }
}

static void run(void *unused) {
    (void)unused;
    while (begin_queued()) {
        /* Taken before the sockets are read, so that a pause of this process is no stall. */
        int64_t now = platform_now_ms();
        libcurl.multi_perform(multi, &(int){0});
        note_last_byte();
        end_finished();
        end_hopeless(now);
        struct curl_waitfd rung = {.fd = bell[0], .events = CURL_WAIT_POLLIN};
        libcurl.multi_wait(multi, &rung, 1, running.count ? LOOK_MS : IDLE_MS, NULL);
    }
    while (running.count) {
        running.items[0]->exchange->ending = ENDED_CANCELLED;
        end(0, CURLE_OK);
    }
}

/* OpenSSL frees its state at exit, which would crash a transfer in flight. This runs before it. */
static void stop(void) {
    pthread_mutex_lock(&lock);
    is_stopping = true;
    wake_thread();
    pthread_mutex_unlock(&lock);
    uv_thread_join(&thread);
}

static void start(void) {
    multi = libcurl.multi_init();
    if (!multi || pipe(bell) != 0)
        return;
    fcntl(bell[0], F_SETFD, FD_CLOEXEC);
    fcntl(bell[1], F_SETFD, FD_CLOEXEC);
    libcurl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    has_started = uv_thread_create(&thread, run, NULL) == 0;
    if (has_started)
        atexit(stop);
}

static void queue_and_wait(Transfer *transfer) {
    pthread_mutex_lock(&lock);
    if (is_stopping) {
        transfer->exchange->ending = ENDED_CANCELLED;
    } else {
        *end_of_queue = transfer;
        end_of_queue = &transfer->next;
        wake_thread();
        while (!transfer->has_ended)
            pthread_cond_wait(&transfer->ended, &lock);
    }
    pthread_mutex_unlock(&lock);
}

bool transfers_run(Exchange *exchange, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!libcurl_load(error))
        return false;
    pthread_once(&once, start);
    if (!has_started)
        return fail(error, "cannot start the thread that downloads; see ulimit -u");
    Transfer transfer = {.exchange = exchange, .progress = progress_adopted()};
    pthread_cond_init(&transfer.ended, NULL);
    queue_and_wait(&transfer);
    pthread_cond_destroy(&transfer.ended);
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the thread has emptied the queue */
    return true;
}
