#include "io/remote/verdict.h"

#include "base/limits.h"
#include "base/number.h"

#include <errno.h>
#include <strings.h>

#define say(verdict, ...) (error_set(error, __VA_ARGS__), verdict)

/* The variable that libcurl takes a proxy from, unless no_proxy overrules it; or NULL. */
static const char *proxy_variable(const Exchange *exchange) {
    const char *secure[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", NULL};
    const char *plain[] = {"http_proxy", "all_proxy", "ALL_PROXY", NULL};
    return exchange_first_variable(exchange->url.is_secure ? secure : plain);
}

static Verdict on_proxy_failure(const Exchange *exchange, int status, Error *error) {
    const char *variable = proxy_variable(exchange);
    if (!variable)
        variable = "the proxy's variable";
    if (status == 407)
        return say(VERDICT_HOPELESS, "the proxy wants a login; set %s to http://USER:PASSWORD@HOST",
                   variable);
    if (status)
        return say(status >= 500 ? VERDICT_UNREACHABLE : VERDICT_HOPELESS,
                   "the proxy does not connect to %s (HTTP %d); check %s, or add the host to "
                   "no_proxy",
                   exchange->url.host, status, variable);
    return say(VERDICT_UNREACHABLE, "cannot use the proxy; check %s", variable);
}

static Verdict on_no_connection(const Exchange *exchange, int code, Error *error) {
    const char *proxy = proxy_variable(exchange);
    bool is_refused = code == ECONNREFUSED;
    error_set_system(error, exchange->url.host, code ? code : EHOSTUNREACH);
    Error cause = *error;
    error_set(error, "cannot connect to %s; ", cause.text);
    if (proxy)
        error_append(error, "check the address, and the proxy in %s", proxy);
    else if (is_refused)
        error_append(error, "check the address, and that the server is running");
    else
        error_append(error, "check that this machine is online, or set https_proxy");
    return is_refused ? VERDICT_HOPELESS : VERDICT_UNREACHABLE;
}

static Verdict on_unreadable_certificates(const Exchange *exchange, Error *error) {
    const char *variable = exchange_ca_variable();
    if (exchange->request->ca_file)
        return say(VERDICT_HOPELESS, "cannot read certificates from %s; it must be a PEM file",
                   exchange->request->ca_file);
    if (variable)
        return say(VERDICT_HOPELESS,
                   "cannot read certificates from %s; set %s to a PEM file, or unset it",
                   getenv(variable), variable);
    return say(VERDICT_HOPELESS, "this machine trusts no certificates; install ca-certificates, or "
                                 "set SSL_CERT_FILE");
}

static Verdict on_untrusted(const Exchange *exchange, Error *error) {
    const char *variable = exchange_ca_variable();
    error_set(error, "the certificate of %s is not trusted (%s); if you trust its issuer, ",
              exchange->url.host, exchange->detail);
    if (exchange->request->ca_file)
        error_append(error, "add that to %s", exchange->request->ca_file);
    else
        error_append(error, "name its PEM file in %s", variable ? variable : "SSL_CERT_FILE");
    return VERDICT_HOPELESS;
}

static Verdict on_broken_off(const Exchange *exchange, Error *error) {
    return say(VERDICT_BROKEN_OFF,
               "the reply of %s was cut short; check the connection, and try again",
               exchange->url.host);
}

static Verdict on_failure(const Exchange *exchange, Error *error) {
    const char *host = exchange->url.host;
    if (exchange->proxy_status >= 300)
        return on_proxy_failure(exchange, exchange->proxy_status, error);
    if (exchange->head_bytes > LIMIT_HTTP_HEAD_BYTES)
        return say(VERDICT_HOPELESS, "%s sent headers of more than the limit of %s bytes", host,
                   number_grouped(LIMIT_HTTP_HEAD_BYTES).text);
    switch (exchange->code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return say(VERDICT_UNREACHABLE,
                   "cannot find %s; check the name, and that this machine is online", host);
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_PROXY:
        return on_proxy_failure(exchange, 0, error);
    case CURLE_COULDNT_CONNECT:
        return on_no_connection(exchange, exchange->system_error, error);
    case CURLE_OPERATION_TIMEDOUT:
        return on_no_connection(exchange, ETIMEDOUT, error);
    case CURLE_PEER_FAILED_VERIFICATION:
        return on_untrusted(exchange, error);
    case CURLE_SSL_CACERT_BADFILE:
        return on_unreadable_certificates(exchange, error);
    case CURLE_SSL_CONNECT_ERROR:
        return say(VERDICT_UNREACHABLE,
                   "no secure connection to %s (%s); check that it serves https", host,
                   exchange->detail);
    case CURLE_UNSUPPORTED_PROTOCOL: /* as it calls a reply without a status line */
    case CURLE_WEIRD_SERVER_REPLY:
        return say(VERDICT_HOPELESS, "%s does not answer in HTTP; check the scheme and the port",
                   host);
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return on_broken_off(exchange, error);
    default:
        return say(VERDICT_HOPELESS, "the request to %s failed: %s", host,
                   libcurl.easy_strerror(exchange->code));
    }
}

/* Digits and then `mark`. Returns what follows, or NULL; it takes NULL too. */
static const char *read_number(const char *at, int64_t *number, char mark) {
    enum { MOST_DIGITS = 18 };
    size_t digits = at ? strspn(at, "0123456789") : 0;
    if (digits == 0 || digits > MOST_DIGITS || at[digits] != mark)
        return NULL;
    *number = strtoll(at, NULL, 10);
    return at + digits + 1;
}

/* What follows the unit in Content-Range, or NULL. */
static const char *content_range(const HttpReply *reply) {
    const char *value = http_header(reply, "Content-Range");
    return value && strncasecmp(value, "bytes ", 6) == 0 ? value + 6 : NULL;
}

static Verdict on_part(const Exchange *exchange, Error *error) {
    const HttpRequest *request = exchange->request;
    HttpReply *reply = exchange->reply;
    int64_t first = NONE;
    int64_t last = NONE;
    const char *whole = read_number(read_number(content_range(reply), &first, '-'), &last, '/');
    bool is_legible = text_equal(whole, "*") || read_number(whole, &reply->whole_size, '\0');
    int64_t end = capped_add(request->offset, request->size);
    if (reply->whole_size != NONE)
        end = MIN(end, reply->whole_size);
    int64_t missing = end - request->offset - (int64_t)reply->body.length;
    bool is_right = is_legible && first == request->offset && last == end - 1 && first <= last;
    if (!is_right || missing < 0 || exchange->ending == ENDED_TOO_LONG)
        return say(VERDICT_HOPELESS,
                   "%s sent other bytes than were asked for; download the file, and open the copy",
                   exchange->url.host);
    return missing ? on_broken_off(exchange, error) : VERDICT_REPLY;
}

/* Other values, such as "aws-chunked", are left on objects by mistake, and mean nothing. */
static bool is_compressed(const HttpReply *reply) {
    const char *encoding = http_header(reply, "Content-Encoding");
    const char *compressions[] = {"gzip", "x-gzip", "deflate", "br", "zstd", "compress"};
    for (int i = 0; encoding && i < COUNT_OF(compressions); i++)
        if (strcasecmp(encoding, compressions[i]) == 0)
            return true;
    return false;
}

static Verdict on_range(const Exchange *exchange, Error *error) {
    HttpReply *reply = exchange->reply;
    if (is_compressed(reply))
        return say(VERDICT_HOPELESS,
                   "%s sends the file only compressed; download it, and open the copy",
                   exchange->url.host);
    if (reply->status == 206)
        return on_part(exchange, error);
    if (exchange->request->offset > 0 || exchange->ending == ENDED_TOO_LONG)
        return say(VERDICT_HOPELESS,
                   "%s does not serve ranges of a file; download it, and open the copy",
                   exchange->url.host);
    reply->whole_size = (int64_t)reply->body.length;
    return VERDICT_REPLY;
}

static Verdict on_reply(const Exchange *exchange, Error *error) {
    const HttpRequest *request = exchange->request;
    HttpReply *reply = exchange->reply;
    const char *range = content_range(reply);
    if (reply->status == 416 && range && text_starts(range, "*/"))
        read_number(range + 2, &reply->whole_size, '\0');
    if (reply->status == 407)
        return on_proxy_failure(exchange, reply->status, error);
    if (reply->status >= 300)
        return VERDICT_REPLY;
    if (request_has_range(request) && (reply->status == 200 || reply->status == 206))
        return on_range(exchange, error);
    if (reply->status == 206)
        return say(VERDICT_HOPELESS, "%s sent only a part of its reply", exchange->url.host);
    if (exchange->ending == ENDED_TOO_LONG && !request_has_range(request))
        return say(VERDICT_HOPELESS, "the reply is longer than the limit of %s bytes",
                   number_grouped(request->most_bytes).text);
    return VERDICT_REPLY;
}

Verdict verdict_on(const Exchange *exchange, Error *error) {
    if (exchange->ending == ENDED_CANCELLED) {
        error_set_as(error, ERROR_CANCELLED, "interrupted");
        return VERDICT_HOPELESS;
    }
    if (exchange->ending == ENDED_FAILED)
        return on_failure(exchange, error);
    if (exchange->ending != ENDED_STALLED)
        return on_reply(exchange, error);
    if (!exchange->has_connected)
        return on_no_connection(exchange, ETIMEDOUT, error);
    return say(VERDICT_BROKEN_OFF, "%s sent nothing for %d s; check the connection, and try again",
               exchange->url.host, request_stall_seconds(exchange->request));
}
