/* Whole conversations with a web server, the Hub or S3. A stand-in for libcurl plays the server, so
 * nothing touches the network.
 *
 * The input is a source on a line, and then replies with "\n--\n" between them. Each has a line
 * that its requests contain, as in "GET https://a.test/b 0-9", a status, headers, an empty line and
 * a body.
 */
#include "base/limits.h"
#include "io/remote/host.h"
#include "io/remote/retry.h"
#include "io/remote/transfers.h"
#include "tests/fuzz/targets.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#define HUB "https://hub.test"
#define TOKEN "hf_secret"

enum { MOST_REQUESTS = 100, MOST_ENTRIES = 4 };

typedef size_t (*Receiver)(char *data, size_t one, size_t length, void *context);

typedef struct {
    Receiver on_header, on_body;
    char range[48];
    bool has_token;
    long status;
    curl_off_t announced;
} Handle;

static Input replies;
static atomic_int request_count;
static _Thread_local Handle handle;

static CURL *easy_init(void) {
    handle = (Handle){.announced = -1};
    return (CURL *)&handle;
}

static CURLcode easy_setopt(CURL *easy, CURLoption option, ...) {
    (void)easy;
    va_list values;
    va_start(values, option);
    if (option == CURLOPT_HEADERFUNCTION)
        handle.on_header = va_arg(values, Receiver);
    else if (option == CURLOPT_WRITEFUNCTION)
        handle.on_body = va_arg(values, Receiver);
    else if (option == CURLOPT_RANGE)
        snprintf(handle.range, sizeof handle.range, "%s", va_arg(values, const char *));
    va_end(values);
    return CURLE_OK;
}

static CURLcode easy_getinfo(CURL *easy, CURLINFO what, ...) {
    (void)easy;
    va_list values;
    va_start(values, what);
    if (what == CURLINFO_RESPONSE_CODE)
        *va_arg(values, long *) = handle.status;
    else if (what == CURLINFO_CONTENT_LENGTH_DOWNLOAD_T)
        *va_arg(values, curl_off_t *) = handle.announced;
    va_end(values);
    return CURLE_OK;
}

static struct curl_slist *slist_append(struct curl_slist *list, const char *header) {
    require(!strpbrk(header, "\r\n"));
    if (strstr(header, "Bearer " TOKEN))
        handle.has_token = true;
    return list;
}

static void slist_free_all(struct curl_slist *list) {
    (void)list;
}

static void easy_cleanup(CURL *easy) {
    (void)easy;
}

static const char *easy_strerror(CURLcode code) {
    (void)code;
    return "failed";
}

static curl_version_info_data *version_info(CURLversion age) {
    (void)age;
    static curl_version_info_data version;
    return &version;
}

/* What follows the first line of the first reply that suits the request. */
static Input reply_to(Arena *arena, const Exchange *exchange) {
    const char *method = exchange->request->is_head ? "HEAD" : "GET";
    const char *asked =
        arena_printf(arena, "%s %s %s", method, exchange->url.to_send, handle.range);
    for (Input rest = replies; rest.size;) {
        Input reply = input_take(&rest, "\n--\n", 4);
        if (strstr(asked, input_line(arena, &reply)))
            return reply;
    }
    return (Input){"404", 3};
}

static bool deliver(Arena *arena, Receiver receiver, Input part, Exchange *exchange) {
    char *copy = arena_substring(arena, part.data, part.size);
    return receiver(copy, 1, part.size, exchange) == part.size;
}

static CURLcode play(Arena *arena, Input reply, Exchange *exchange) {
    handle.status = strtol(input_line(arena, &reply), NULL, 10);
    if (handle.status < 200 || handle.status > 999)
        return CURLE_WEIRD_SERVER_REPLY;
    for (Input line; (line = input_take(&reply, "\n", 1)).size;) {
        const char *text = arena_substring(arena, line.data, line.size);
        if (text_starts(text, "Content-Length:"))
            handle.announced = MAX(strtoll(strchr(text, ':') + 1, NULL, 10), -1);
        if (memchr(line.data, '\r', line.size)) /* libcurl refuses a bare one */
            return CURLE_WEIRD_SERVER_REPLY;
        if (!deliver(arena, handle.on_header, line, exchange))
            return CURLE_WRITE_ERROR;
    }
    while (reply.size && !exchange->request->is_head) {
        Input part = {reply.data, MIN(reply.size, 100)};
        reply = (Input){reply.data + part.size, reply.size - part.size};
        if (!deliver(arena, handle.on_body, part, exchange))
            return CURLE_WRITE_ERROR;
    }
    return CURLE_OK;
}

/* The linker sends the program's calls of transfers_run and retry_wait to these two. */
bool stand_in_run(Exchange *exchange, Error *error) __asm__("__wrap_transfers_run");
bool stand_in_wait(const Exchange *exchange, Verdict verdict, int64_t seconds,
                   Error *error) __asm__("__wrap_retry_wait");

bool stand_in_run(Exchange *exchange, Error *error) {
    if (++request_count > MOST_REQUESTS)
        return fail(error, "the server is tired");
    require(exchange_begin(exchange));
    require(!strpbrk(exchange->url.to_send, " \r\n"));
    require(!handle.has_token || url_same_origin(exchange->url.to_send, HUB));
    Arena arena = {0};
    exchange_end(exchange, play(&arena, reply_to(&arena, exchange), exchange));
    arena_free(&arena);
    return true;
}

bool stand_in_wait(const Exchange *exchange, Verdict verdict, int64_t seconds, Error *error) {
    (void)exchange, (void)verdict, (void)error;
    require(seconds >= 0 && seconds <= LIMIT_HTTP_WAIT_SECONDS);
    return true;
}

static void stand_in(const char *folder) {
    require(libcrypto_load(&(Error){0})); /* first, since it fills in `libcurl` too */
    libcurl = (struct Libcurl){.easy_init = easy_init,
                               .easy_setopt = easy_setopt,
                               .easy_getinfo = easy_getinfo,
                               .easy_cleanup = easy_cleanup,
                               .easy_strerror = easy_strerror,
                               .slist_append = slist_append,
                               .slist_free_all = slist_free_all,
                               .version_info = version_info};
    const char *const settings[][2] = {
        {"HOME", folder},
        {"HF_HOME", folder},
        {"HF_HUB_OFFLINE", "0"},
        {"HF_ENDPOINT", HUB},
        {"HF_TOKEN", TOKEN},
        {"AWS_ACCESS_KEY_ID", "id"},
        {"AWS_SECRET_ACCESS_KEY", "key"},
        {"AWS_ENDPOINT_URL", "https://s3.test"},
    };
    for (int i = 0; i < COUNT_OF(settings); i++)
        setenv(settings[i][0], settings[i][1], true);
}

static void use_file(Host *host, const char *path, const HostEntry *file) {
    require(file->entry.size >= 0 && file->head_size >= 0);
    int64_t size = MIN(file->entry.size, 4);
    if (!size)
        return;
    char *bytes = mem_resize(NULL, size, 1);
    Error error;
    host->ops->fetch(host, path, file, 0, size, bytes, &error);
    host->ops->fetch(host, path, file, file->entry.size - size, size, bytes, &error);
    free(bytes);
}

static void use_path(Host *host, Arena *arena, const char *path, int depth) {
    HostEntry found;
    Error error;
    if (!host->ops->stat(host, arena, path, &found, &error))
        return;
    if (found.entry.kind == ENTRY_FILE) {
        use_file(host, path, &found);
        return;
    }
    HostEntries entries = {0};
    if (depth > 0 && host->ops->list(host, arena, path, 100, &entries, &error))
        for (int i = 0; i < MIN(entries.count, MOST_ENTRIES); i++)
            use_path(host, arena, path_join(arena, path, entries.items[i].entry.name), depth - 1);
    vec_free(&entries);
}

void fuzz_replies(const char *folder, Input input) {
    static const struct {
        const char *scheme;
        Host *(*make)(const char *source, Error *error);
    } kinds[] = {{"hf://", hub_host_new}, {"s3://", s3_host_new}, {"https://", web_host_new}};
    stand_in(folder);
    Arena arena = {0};
    const char *source = input_line(&arena, &input);
    replies = input;
    request_count = 0;
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        Host *host =
            text_starts(source, kinds[i].scheme) ? kinds[i].make(source, &(Error){0}) : NULL;
        if (host) {
            use_path(host, &arena, host->root, 3);
            host->ops->free(host);
        }
    }
    arena_free(&arena);
}
