/* The order in which places count is that of AWS's own command. */
#include "io/remote/s3/settings.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/text.h"
#include "io/local.h"
#include "io/remote/s3/ini.h"
#include "io/remote/url.h"

#include <strings.h>

typedef struct {
    Arena *arena;
    Ini config, credentials;
    const char *name;
    const char *section; /* of the config; the other file goes by the name alone */
} Profile;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static const char *in_profile(const Profile *profile, const char *key) {
    return either(ini_get(profile->credentials, profile->name, key),
                  ini_get(profile->config, profile->section, key));
}

static const char *setting(const Profile *profile, const char *name, const char *key) {
    return either(variable(name), in_profile(profile, key));
}

static bool is_true(const char *value) {
    return value && (strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
                     text_equal(value, "1"));
}

static const char *with_home(Arena *arena, const char *path) {
    const char *home = variable("HOME");
    return path && home && text_starts(path, "~/") ? path_join(arena, home, path + 2) : path;
}

static bool parse_file(Arena *arena, Bytes *bytes, Ini *ini, Error *error) {
    if (bytes->size > LIMIT_AWS_FILE_BYTES)
        return fail(error, "over the limit of %s bytes", number_grouped(LIMIT_AWS_FILE_BYTES).text);
    char *text = bytes_load(bytes, 0, bytes->size, error);
    bool ok = text && ini_parse(arena, text, ini, error);
    free(text);
    return ok;
}

/* What is no file, as /dev/null is not, has no settings. */
static bool read_file(Arena *arena, const char *name, const char *usual, Ini *ini, Error *error) {
    const char *path = with_home(arena, either(variable(name), usual));
    Arena scratch = {0};
    Store *store = local_store_new(&scratch);
    FolderEntry entry;
    bool ok = true;
    if (store_stat(store, path, &entry, &(Error){0}) && entry.kind == ENTRY_FILE) {
        Bytes *bytes = store_open(store, path, error);
        ok = (bytes && parse_file(arena, bytes, ini, error)) || fail_in(error, "%s", path);
    }
    arena_free(&scratch);
    return ok;
}

static bool read_profile(Profile *profile, Error *error) {
    Arena *arena = profile->arena;
    if (!read_file(arena, "AWS_CONFIG_FILE", "~/.aws/config", &profile->config, error) ||
        !read_file(arena, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials",
                   &profile->credentials, error))
        return false;
    profile->name =
        either(variable("AWS_PROFILE"), either(variable("AWS_DEFAULT_PROFILE"), "default"));
    profile->section = arena_printf(arena, "profile %s", profile->name);
    if (ini_has_section(profile->config, profile->section))
        return true;
    if (text_equal(profile->name, "default")) {
        profile->section = "default";
        return true;
    }
    return ini_has_section(profile->credentials, profile->name) ||
           fail(
               error,
               "neither AWS's config file nor its credentials file has the profile '%s'; check AWS_PROFILE",
               profile->name);
}

/* Pasting leaves spaces and line ends around a key. */
static const char *trimmed(Arena *arena, const char *text) {
    return text_trim(arena_string(arena, text));
}

static void set_keys(Arena *arena, const char *id, const char *secret, const char *token,
                     AwsSettings *settings) {
    settings->keys = arena_printf(arena, "%s:%s", trimmed(arena, id), trimmed(arena, secret));
    settings->token = token ? trimmed(arena, token) : NULL;
}

static bool read_keys_of_variables(Arena *arena, AwsSettings *settings, Error *error) {
    const char *secret = variable("AWS_SECRET_ACCESS_KEY");
    if (!secret)
        return fail(error, "AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY; set both");
    set_keys(arena, variable("AWS_ACCESS_KEY_ID"), secret,
             either(variable("AWS_SESSION_TOKEN"), variable("AWS_SECURITY_TOKEN")), settings);
    settings->whose = "the key in AWS_ACCESS_KEY_ID";
    return true;
}

static bool read_keys_of_section(const Profile *profile, Ini ini, const char *section,
                                 AwsSettings *settings, Error *error) {
    const char *secret = ini_get(ini, section, "aws_secret_access_key");
    if (!secret)
        return fail(
            error,
            "the AWS profile '%s' has aws_access_key_id without aws_secret_access_key; set both",
            profile->name);
    set_keys(profile->arena, ini_get(ini, section, "aws_access_key_id"), secret,
             either(ini_get(ini, section, "aws_session_token"),
                    ini_get(ini, section, "aws_security_token")),
             settings);
    settings->whose = arena_printf(profile->arena, "the key of the profile '%s'", profile->name);
    return true;
}

/* How the profile gets its keys, if that takes a program or a service; or NULL. */
static const char *indirect_way(const Profile *profile) {
    if (in_profile(profile, "role_arn") || variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return "a role";
    if (in_profile(profile, "sso_session") || in_profile(profile, "sso_start_url"))
        return "SSO";
    if (ini_get(profile->credentials, profile->name, "aws_access_key_id"))
        return NULL;
    if (in_profile(profile, "login_session"))
        return "aws login";
    return in_profile(profile, "credential_process") ? "credential_process" : NULL;
}

#define EXPORT "eval \"$(aws configure export-credentials --format env)\""

/* Without keys a public bucket still opens, so their lack is told only when access is denied. */
static bool read_keys(const Profile *profile, AwsSettings *settings, Error *error) {
    if (is_true(variable("AWS_NO_SIGN_REQUEST"))) {
        settings->whose = "AWS_NO_SIGN_REQUEST is set";
        settings->remedy = "unset it";
        return true;
    }
    if (variable("AWS_ACCESS_KEY_ID"))
        return read_keys_of_variables(profile->arena, settings, error);
    const char *way = indirect_way(profile);
    if (way) {
        settings->whose =
            arena_printf(profile->arena, "the profile '%s' uses %s, which tenscope does not run",
                         profile->name, way);
        settings->remedy = "first run " EXPORT;
        return true;
    }
    if (ini_get(profile->credentials, profile->name, "aws_access_key_id"))
        return read_keys_of_section(profile, profile->credentials, profile->name, settings, error);
    if (ini_get(profile->config, profile->section, "aws_access_key_id"))
        return read_keys_of_section(profile, profile->config, profile->section, settings, error);
    settings->whose = "none is set";
    settings->remedy =
        "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for the role of this machine, run " EXPORT;
    return true;
}

/* One that is misspelled must not send the requests to AWS. */
static bool find_endpoint(const Profile *profile, const char **endpoint, Error *error) {
    *endpoint = either(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"));
    const char *services = in_profile(profile, "services");
    if (!*endpoint && services) {
        const char *section = arena_printf(profile->arena, "services %s", services);
        if (!ini_has_section(profile->config, section))
            return fail(error,
                        "the AWS profile '%s' names [%s], which its config file lacks; add it",
                        profile->name, section);
        *endpoint = ini_get(profile->config, section, "s3.endpoint_url");
    }
    *endpoint = either(*endpoint, either(in_profile(profile, "endpoint_url"),
                                         in_profile(profile, "s3.endpoint_url")));
    return true;
}

static bool read_endpoint(const Profile *profile, AwsSettings *settings, Error *error) {
    if (is_true(setting(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                        "ignore_configured_endpoint_urls")))
        return true;
    const char *endpoint;
    if (!find_endpoint(profile, &endpoint, error))
        return false;
    if (!endpoint)
        return true;
    if (!url_parse(profile->arena, endpoint, &(Url){0}) || strpbrk(endpoint, "@?#"))
        return fail(
            error,
            "AWS_ENDPOINT_URL, or the profile's endpoint_url, is not valid; write it as https://HOST[:PORT]");
    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/')
        length--;
    settings->endpoint = arena_substring(profile->arena, endpoint, length);
    return true;
}

bool aws_is_word(const char *word) {
    size_t length =
        strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return length > 0 && length < 64 && !word[length];
}

bool aws_read_settings(Arena *arena, AwsSettings *settings, Error *error) {
    *settings = (AwsSettings){0};
    Profile profile = {.arena = arena};
    if (!read_profile(&profile, error) || !read_keys(&profile, settings, error) ||
        !read_endpoint(&profile, settings, error))
        return false;
    const char *region =
        either(variable("AWS_REGION"), setting(&profile, "AWS_DEFAULT_REGION", "region"));
    settings->region = either(region, "us-east-1");
    if (!aws_is_word(settings->region))
        return fail(error, "'%s' is no region; set AWS_REGION to one such as us-east-1", region);
    settings->ca_file = with_home(arena, setting(&profile, "AWS_CA_BUNDLE", "ca_bundle"));
    settings->is_fips = is_true(setting(&profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"));
    settings->is_dual_stack =
        is_true(setting(&profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint"));
    const char *style = in_profile(&profile, "s3.addressing_style");
    if (text_equal(style, "path"))
        settings->addressing = ADDRESS_BY_PATH;
    else if (text_equal(style, "virtual"))
        settings->addressing = ADDRESS_BY_HOST;
    return true;
}
