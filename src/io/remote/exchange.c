#include "io/remote/exchange.h"

#include "base/limits.h"
#include "base/platform.h"
#include "io/remote/traffic.h"

#include <inttypes.h>
#include <stdio.h>

#define SET(option, value) libcurl.easy_setopt(exchange->easy, CURLOPT_##option, value)

enum { RECEIVE_BUFFER_BYTES = 256 << 10 };

static int info_number(const Exchange *exchange, CURLINFO what) {
    long number = 0;
    libcurl.easy_getinfo(exchange->easy, what, &number);
    return (int)number;
}

static int64_t info_offset(const Exchange *exchange, CURLINFO what) {
    curl_off_t number = 0;
    libcurl.easy_getinfo(exchange->easy, what, &number);
    return number;
}

/* With a NUL after it. */
static void add_trimmed(Text *text, const char *start, const char *end) {
    while (start < end && strchr(" \t", *start))
        start++;
    while (end > start && strchr(" \t\r\n", end[-1]))
        end--;
    text_append(text, start, (size_t)(end - start));
    text_append(text, "", 1);
}

/* Headers are kept as names and values in turn, each with a NUL after it. */
static size_t on_header(char *line, size_t one, size_t length, void *context) {
    (void)one;
    Exchange *exchange = context;
    exchange->heard_ms = platform_now_ms();
    exchange->head_bytes += (int64_t)length;
    if (exchange->head_bytes > LIMIT_HTTP_HEAD_BYTES)
        return 0;
    Text *headers = &exchange->reply->headers;
    const char *colon = memchr(line, ':', length);
    if (length > 5 && memcmp(line, "HTTP/", 5) == 0) {
        text_clear(headers); /* those of a 1xx before it */
    } else if (colon && !memchr(line, '\0', length)) {
        add_trimmed(headers, line, colon);
        add_trimmed(headers, colon + 1, line + length);
    }
    return length;
}

static int64_t most_body_bytes(const HttpRequest *request, int status) {
    if (status >= 300)
        return LIMIT_HTTP_ERROR_BYTES;
    if (!request_has_range(request))
        return request->most_bytes;
    return status == 206 || request->offset == 0 ? request->size : 0;
}

static size_t on_body(char *data, size_t one, size_t length, void *context) {
    (void)one;
    Exchange *exchange = context;
    exchange->heard_ms = platform_now_ms();
    traffic_add((int64_t)length);
    Text *body = &exchange->reply->body;
    int status = info_number(exchange, CURLINFO_RESPONSE_CODE);
    int64_t most = most_body_bytes(exchange->request, status);
    int64_t announced = info_offset(exchange, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
    if (status == 206 && body->length == 0 && announced > 0 && announced <= most)
        text_reserve(body, (size_t)announced);
    int64_t room = most - (int64_t)body->length;
    text_append(body, data, (size_t)MIN((int64_t)length, room));
    if ((int64_t)length <= room && announced <= most)
        return length;
    exchange->ending = ENDED_TOO_LONG;
    return 0;
}

const char *exchange_first_variable(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return *names;
    }
    return NULL;
}

const char *exchange_ca_variable(void) {
    return exchange_first_variable(
        (const char *[]){"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", NULL});
}

/* libcurl itself reads none of these variables. */
static void set_certificates(Exchange *exchange) {
    const char *variable = exchange_ca_variable();
    const char *file = exchange->request->ca_file;
    if (!file && variable)
        file = getenv(variable);
    if (file) {
        SET(CAINFO, file);
        SET(PROXY_CAINFO, file);
    }
    /* Only without a folder does it parse the file once, instead of for each connection. */
    const char *folder = getenv("SSL_CERT_DIR");
    if (!file && folder && *folder)
        SET(CAPATH, folder);
    else if (file || libcurl.version_info(CURLVERSION_NOW)->cainfo)
        SET(CAPATH, NULL);
}

static void set_connection(Exchange *exchange) {
    SET(NOSIGNAL, 1L);
    SET(TCP_KEEPALIVE, 1L);
    SET(BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    SET(FRESH_CONNECT, (long)exchange->needs_new_connection);
    /* TLS soon tells whether one connection can carry them all. Without it, a reply would. */
    SET(PIPEWAIT, (long)exchange->url.is_secure);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    SET(QUICK_EXIT, 1L); /* or cancelling waits for the name server */
#endif
    set_certificates(exchange);
}

static void add_headers(Exchange *exchange, const char *const *headers) {
    for (; headers && *headers; headers++)
        exchange->headers = libcurl.slist_append(exchange->headers, *headers);
}

static void set_credentials(Exchange *exchange) {
    const HttpCredentials *credentials = exchange->credentials;
    if (credentials)
        add_headers(exchange, credentials->headers);
    if (credentials && credentials->signer) {
        Arena arena = {0};
        const char *method = exchange->request->is_head ? "HEAD" : "GET";
        add_headers(exchange,
                    signature_headers(&arena, credentials->signer, method, &exchange->url));
        arena_free(&arena);
    } else if (exchange->url.user) {
        SET(USERNAME, exchange->url.user);
        SET(PASSWORD, exchange->url.password);
    }
}

static void set_request(Exchange *exchange) {
    const HttpRequest *request = exchange->request;
    SET(URL, exchange->url.to_send);
    SET(PATH_AS_IS, 1L);
    SET(USERAGENT, "tenscope/" VERSION);
    SET(NOBODY, (long)request->is_head);
    if (request_has_range(request)) {
        char range[48];
        snprintf(range, sizeof range, "%" PRId64 "-%" PRId64, request->offset,
                 capped_add(request->offset, request->size) - 1);
        SET(RANGE, range);
    }
    /* Offsets and sizes are those of the file as it is stored. */
    bool may_compress = !request->is_head && !request_has_range(request);
    SET(ACCEPT_ENCODING, may_compress ? "gzip" : "identity");
    SET(HTTP_CONTENT_DECODING, (long)may_compress);
    add_headers(exchange, request->headers);
    set_credentials(exchange);
    SET(HTTPHEADER, exchange->headers);
}

bool exchange_begin(Exchange *exchange) {
    exchange->easy = libcurl.easy_init();
    if (!exchange->easy)
        return false;
    exchange->heard_ms = platform_now_ms();
    SET(ERRORBUFFER, exchange->detail);
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, exchange);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, exchange);
    set_connection(exchange);
    set_request(exchange);
    return true;
}

void exchange_end(Exchange *exchange, CURLcode code) {
    exchange->code = code;
    if (exchange->ending == ENDED_WHOLE && code != CURLE_OK)
        exchange->ending = ENDED_FAILED;
    if (!exchange->easy)
        return;
    exchange->reply->status = info_number(exchange, CURLINFO_RESPONSE_CODE);
    exchange->has_connected = info_number(exchange, CURLINFO_REQUEST_SIZE) > 0;
    exchange->system_error = info_number(exchange, CURLINFO_OS_ERRNO);
    exchange->proxy_status = info_number(exchange, CURLINFO_HTTP_CONNECTCODE);
    libcurl.easy_cleanup(exchange->easy);
    libcurl.slist_free_all(exchange->headers);
}
