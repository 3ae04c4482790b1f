#include "io/remote/s3/bucket.h"

#include "io/remote/libcurl.h"
#include "io/remote/s3/xml.h"

#include <stdio.h>

#define REGION_HEADER "x-amz-bucket-region"

void bucket_init(Bucket *bucket, const char *name, const AwsSettings *settings) {
    *bucket = (Bucket){.name = name, .settings = *settings};
    pthread_mutex_init(&bucket->lock, NULL);
    snprintf(bucket->region, sizeof bucket->region, "%s", settings->region);
}

void bucket_free(Bucket *bucket) {
    pthread_mutex_destroy(&bucket->lock);
}

/* A name with a dot would not match the server's certificate. */
static bool fits_host_name(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return !name[length] && length >= 3 && length <= 63 && *name != '-' && name[length - 1] != '-';
}

static bool is_numeric(const char *host) {
    return *host == '[' || strspn(host, "0123456789.") == strcspn(host, ":/");
}

static const char *aws_endpoint(Arena *arena, const AwsSettings *settings, const char *region) {
    return arena_printf(arena, "https://s3%s%s.%s.amazonaws.com%s",
                        settings->is_fips ? "-fips" : "",
                        settings->is_dual_stack ? ".dualstack" : "", region,
                        text_starts(region, "cn-") ? ".cn" : "");
}

const char *bucket_url(Arena *arena, const AwsSettings *settings, const char *name,
                       const char *region) {
    const char *endpoint = settings->endpoint;
    bool by_host = settings->addressing == ADDRESS_BY_HOST;
    if (!endpoint) {
        endpoint = aws_endpoint(arena, settings, region);
        by_host = settings->addressing != ADDRESS_BY_PATH;
    }
    const char *host = strstr(endpoint, "://") + strlen("://");
    if (by_host && fits_host_name(name) && !is_numeric(host))
        return arena_printf(arena, "%.*s%s.%s", (int)(host - endpoint), endpoint, name, host);
    return arena_printf(arena, "%s/%s", endpoint, name);
}

/* Following it would lose the signature. */
static bool names_region(const HttpReply *redirect) {
    return http_header(redirect, REGION_HEADER);
}

static bool fetch_in(const Bucket *bucket, Arena *arena, const char *region, HttpRequest request,
                     HttpReply *reply, Error *error) {
    const AwsSettings *settings = &bucket->settings;
    const char *base = bucket_url(arena, settings, bucket->name, region);
    bool is_path = strchr(strstr(base, "://") + strlen("://"), '/');
    bool needs_slash = *request.url == '?' && !is_path;
    request.url = arena_printf(arena, "%s%s%s", base, needs_slash ? "/" : "", request.url);
    request.ca_file = settings->ca_file;
    request.stops_at = names_region;
    Signer signer = {region, settings->keys, settings->token};
    HttpCredentials credentials = {.origin = base, .signer = &signer};
    if (settings->keys)
        request.credentials = &credentials;
    *reply = (HttpReply){.whole_size = NONE};
    if (settings->keys && !libcrypto_load(error))
        return false;
    return http_fetch(&request, reply, error);
}

static S3Fault fault_in(Arena *arena, const HttpReply *reply) {
    return s3_read_fault(arena, text_string(&reply->body), reply->body.length);
}

/* The bucket's region, if this is a refusal that names it; or NULL. */
static const char *region_in(Arena *arena, const HttpReply *reply) {
    if (reply->status < 300 || reply->status > 403)
        return NULL;
    const char *region = http_header(reply, REGION_HEADER);
    return region && aws_is_word(region) ? arena_string(arena, region)
                                         : fault_in(arena, reply).region;
}

bool bucket_fetch(Bucket *bucket, const HttpRequest *request, HttpReply *reply, Error *error) {
    Arena arena = {0};
    pthread_mutex_lock(&bucket->lock);
    const char *region = arena_string(&arena, bucket->region);
    pthread_mutex_unlock(&bucket->lock);
    bool ok = fetch_in(bucket, &arena, region, *request, reply, error);
    const char *named = ok ? region_in(&arena, reply) : NULL;
    if (named && !text_equal(named, region)) {
        pthread_mutex_lock(&bucket->lock);
        snprintf(bucket->region, sizeof bucket->region, "%s", named);
        pthread_mutex_unlock(&bucket->lock);
        http_reply_free(reply);
        ok = fetch_in(bucket, &arena, named, *request, reply, error);
    }
    arena_free(&arena);
    return ok;
}

#define PUBLIC ", or set AWS_NO_SIGN_REQUEST=1 for a public bucket"

/* None is ERROR_DENIED, which is kept for what the bucket's policy decides. */
static const struct {
    const char *code;
    const char *before_key, *after_key; /* the second is NULL if the key is not at fault */
} faults[] = {
    {"InvalidAccessKeyId", "the server does not know ", "; check it and the endpoint" PUBLIC},
    {"SignatureDoesNotMatch", "the secret does not fit ", "; check it" PUBLIC},
    {"ExpiredToken", "the session token of ", " has expired; get a new one" PUBLIC},
    {"TokenRefreshRequired", "the session token of ", " has expired; get a new one" PUBLIC},
    {"InvalidToken", "the session token does not fit ", "; get a new one" PUBLIC},
    {"InvalidTokenId", "the session token does not fit ", "; get a new one" PUBLIC},
    {"RequestTimeTooSkewed", "this machine's clock is too far from the server's; set it", NULL},
    {"InvalidObjectState", "it is archived; restore it with aws s3api restore-object", NULL},
    {"NoSuchBucket", "no such bucket; check its name, and AWS_ENDPOINT_URL if it is not on AWS",
     NULL},
    {"SlowDown", "rate-limited; try again later", NULL},
    {"PermanentRedirect", "the bucket is in another region; set AWS_REGION to that", NULL},
    {"AuthorizationHeaderMalformed", "the server refuses the region; check AWS_REGION", NULL},
};

static bool explain_code(const Bucket *bucket, const char *name, const char *code, Error *error) {
    for (int i = 0; i < COUNT_OF(faults); i++) {
        if (!text_equal(code, faults[i].code) || (faults[i].after_key && !bucket->settings.keys))
            continue;
        error_set(error, "%s: %s", name, faults[i].before_key);
        if (faults[i].after_key)
            error_append(error, "%s%s", bucket->settings.whose, faults[i].after_key);
        return true;
    }
    return false;
}

static void explain_status(const Bucket *bucket, const HttpRequest *request, const HttpReply *reply,
                           const char *code, Error *error) {
    const AwsSettings *settings = &bucket->settings;
    bool is_denied = reply->status == 401 || reply->status == 403;
    bool is_listing = *request->url == '?';
    const char *what = is_listing ? "listing is denied" : "access is denied";
    if (is_denied && !settings->keys) {
        error_set_as(error, ERROR_DENIED, "%s: %s without a key, and %s; %s", request->name, what,
                     settings->whose, settings->remedy);
    } else if (is_denied) {
        error_set_as(error, ERROR_DENIED, "%s: %s to %s; %s", request->name, what, settings->whose,
                     is_listing ? "allow it s3:ListBucket, or name the file of the weights"
                                : "check the name, and that the key is allowed s3:GetObject");
    } else if (reply->status == 404) {
        error_set_as(error, ERROR_MISSING,
                     "%s: no such file or folder in the bucket; check the name", request->name);
    } else {
        http_fail(request, reply, error);
        if (code)
            error_append(error, " (S3 says %s)", code);
    }
}

bool bucket_fail(const Bucket *bucket, const HttpRequest *request, const HttpReply *reply,
                 Error *error) {
    Arena arena = {0};
    const char *code = fault_in(&arena, reply).code;
    if (!explain_code(bucket, request->name, code, error))
        explain_status(bucket, request, reply, code, error);
    arena_free(&arena);
    return false;
}
