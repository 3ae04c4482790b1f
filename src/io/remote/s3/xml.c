#include "io/remote/s3/xml.h"

#include "base/text.h"
#include "io/remote/expat.h"
#include "io/remote/s3/settings.h"
#include "io/remote/url.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

enum { MOST_DEPTH = 16, MOST_NAME_BYTES = 256 };

typedef struct {
    XML_Parser parser;
    Text path; /* of the open element, as in "/Error/Code" */
    int depth;
    Text text;
    bool (*closed)(void *context, const Text *path, const char *text);
    void *context;
} Reading;

static void stop(const Reading *reading) {
    expat.StopParser(reading->parser, XML_FALSE);
}

static void on_start(void *data, const char *name, const char **attributes) {
    (void)attributes;
    Reading *reading = data;
    if (++reading->depth > MOST_DEPTH)
        stop(reading);
    text_addf(&reading->path, "/%.*s", MOST_NAME_BYTES, text_after_last(name, ':'));
    text_clear(&reading->text);
}

static void on_end(void *data, const char *name) {
    (void)name;
    Reading *reading = data;
    if (!reading->closed(reading->context, &reading->path, text_string(&reading->text)))
        stop(reading);
    reading->depth--;
    text_truncate(&reading->path, strrchr(reading->path.data, '/') - reading->path.data);
    text_clear(&reading->text);
}

static void on_text(void *data, const char *text, int length) {
    text_append(&((Reading *)data)->text, text, length);
}

/* Only a doctype can define entities, and those can grow without bound. */
static void on_doctype(void *data, const char *name, const char *system, const char *public,
                       int has_subset) {
    (void)name;
    (void)system;
    (void)public;
    (void)has_subset;
    stop(data);
}

/* Calls `closed` at the end of each element. False if that is, or if the XML is not sound. */
static bool read_elements(const char *xml, size_t size,
                          bool (*closed)(void *context, const Text *path, const char *text),
                          void *context) {
    Reading reading = {.parser = expat.ParserCreate(NULL), .closed = closed, .context = context};
    if (!reading.parser)
        return false;
    expat.SetUserData(reading.parser, &reading);
    expat.SetElementHandler(reading.parser, on_start, on_end);
    expat.SetCharacterDataHandler(reading.parser, on_text);
    expat.SetStartDoctypeDeclHandler(reading.parser, on_doctype);
    bool ok =
        size <= INT_MAX && expat.Parse(reading.parser, xml, (int)size, XML_TRUE) == XML_STATUS_OK;
    expat.ParserFree(reading.parser);
    text_free(&reading.path);
    text_free(&reading.text);
    return ok;
}

typedef struct {
    Arena *arena;
    HostEntries *found;
    HostEntry object;
    const char *token;
    bool is_listing, is_truncated, is_escaped;
} Page;

static const HostEntry no_object = {.entry = {.kind = ENTRY_FILE, .size = NONE}};

/* In nanoseconds, or 0. */
static int64_t read_time(const char *text) {
    struct tm parts = {0};
    if (!strptime(text, "%Y-%m-%dT%H:%M:%S", &parts))
        return 0;
    int64_t seconds = timegm(&parts);
    return capped_mul(MAX(seconds, 0), 1000000000);
}

/* With its quotes, which some servers leave out. It goes into a header. */
static const char *read_etag(Arena *arena, const char *text) {
    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return NULL;
    if (!*text || text_starts(text, "W/"))
        return NULL;
    return *text == '"' ? arena_string(arena, text) : arena_printf(arena, "\"%s\"", text);
}

static bool on_object(Page *page, const char *field, const char *text) {
    HostEntry *object = &page->object;
    if (text_equal(field, "/Key"))
        object->entry.name = arena_string(page->arena, text);
    else if (text_equal(field, "/Size"))
        return text_to_int(text, &object->entry.size);
    else if (text_equal(field, "/ETag"))
        object->version = read_etag(page->arena, text);
    else if (text_equal(field, "/LastModified"))
        object->entry.modified = read_time(text);
    if (*field)
        return true;
    if (!object->entry.name || object->entry.size < 0)
        return false;
    vec_push(page->found, *object);
    *object = no_object;
    return true;
}

#define LISTING "/ListBucketResult"

static bool on_page(void *context, const Text *path, const char *text) {
    Page *page = context;
    if (text_is(path, LISTING "/Contents") || text_starts(path->data, LISTING "/Contents/"))
        return on_object(page, path->data + strlen(LISTING "/Contents"), text);
    if (text_is(path, LISTING "/CommonPrefixes/Prefix"))
        vec_push(page->found, {.entry = {arena_string(page->arena, text), .kind = ENTRY_FOLDER}});
    else if (text_is(path, LISTING "/IsTruncated"))
        page->is_truncated = !text_equal(text, "false");
    else if (text_is(path, LISTING "/NextContinuationToken") && *text)
        page->token = arena_string(page->arena, text);
    else if (text_is(path, LISTING "/EncodingType"))
        page->is_escaped = text_equal(text, "url");
    else if (text_is(path, LISTING))
        page->is_listing = true;
    return true;
}

/* S3 writes a space as "+". No path can name a key with a NUL in it, so that is left out. */
static void unescape_keys(Arena *arena, HostEntries *found, int first) {
    int kept = first;
    for (int i = first; i < found->count; i++) {
        HostEntry object = found->items[i];
        char *key = arena_string(arena, object.entry.name);
        for (char *plus = strchr(key, '+'); plus; plus = strchr(plus, '+'))
            *plus = ' ';
        object.entry.name = url_unescape(arena, key);
        if (object.entry.name)
            found->items[kept++] = object;
    }
    found->count = kept;
}

bool s3_read_page(Arena *arena, const char *xml, size_t size, HostEntries *found, const char **next,
                  Error *error) {
    if (!expat_load(error))
        return false;
    int first = found->count;
    Page page = {arena, found, .object = no_object};
    if (!read_elements(xml, size, on_page, &page) || !page.is_listing)
        return fail(
            error,
            "the server's answer is no S3 listing; check that the endpoint is that of its API");
    if (page.is_truncated && !page.token)
        return fail(
            error,
            "the server cuts its listing short, and gives no way to the rest; name the file of the weights");
    if (page.is_escaped)
        unescape_keys(arena, found, first);
    *next = page.is_truncated ? page.token : NULL;
    return true;
}

typedef struct {
    Arena *arena;
    S3Fault fault;
} FaultReading;

static bool on_fault(void *context, const Text *path, const char *text) {
    FaultReading *reading = context;
    if (text_is(path, "/Error/Code") && aws_is_word(text))
        reading->fault.code = arena_string(reading->arena, text);
    else if (text_is(path, "/Error/Region") && aws_is_word(text))
        reading->fault.region = arena_string(reading->arena, text);
    return true;
}

S3Fault s3_read_fault(Arena *arena, const char *xml, size_t size) {
    FaultReading reading = {.arena = arena};
    if (expat_load(&(Error){0}))
        read_elements(xml, size, on_fault, &reading);
    return reading.fault;
}
