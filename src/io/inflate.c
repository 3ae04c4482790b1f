#include "io/inflate.h"

#include "base/number.h"
#include "base/platform.h"

#define ZLIB_CONST
#include <pthread.h>
#include <zlib.h>
#include <zstd.h>

enum {
    INPUT_BYTES = 256 << 10,
    MOST_AT_ONCE = 1 << 30, /* zlib counts in 32 bits */
    ZLIB_MEMORY = 48 << 10, /* its window and tables */
    ZLIB_OR_GZIP = 32 + 15, /* either header, and any window */
    FIRST_GUESS = 4,        /* at how many times its size an input inflates to */
};

#ifndef CARRIED
#define CARRIED "" /* what a wheel puts before the names of its libraries */
#endif

/* Neither has ever changed on Linux. For macOS, the build gives both. */
#ifndef ZSTD_SONAME
#define ZSTD_SONAME CARRIED "libzstd.so.1"
#define ZLIB_SONAME CARRIED "libz.so.1"
#endif

#define ZSTD_FUNCTIONS(X) \
    X(createDStream) X(decompressStream) X(freeDStream) X(getErrorName) X(isError) X(sizeof_DStream)
#define ZSTD_POINTER(name) __typeof__(ZSTD_##name) *(name);
#define ZSTD_SYMBOL(name) {"ZSTD_" #name, (void **)&zstd.name},
static struct {
    bool is_loaded;
    ZSTD_FUNCTIONS(ZSTD_POINTER)
} zstd;

#define ZLIB_FUNCTIONS(X) X(inflate) X(inflateEnd) X(inflateInit2_)
#define ZLIB_POINTER(name) __typeof__(name) *(name);
#define ZLIB_SYMBOL(name) {#name, (void **)&zlib.name},
static struct {
    bool is_loaded;
    ZLIB_FUNCTIONS(ZLIB_POINTER)
} zlib;

static void load_zstd(void) {
    const PlatformSymbol symbols[] = {ZSTD_FUNCTIONS(ZSTD_SYMBOL)};
    zstd.is_loaded = platform_load_library(ZSTD_SONAME, symbols, COUNT_OF(symbols));
}

static void load_zlib(void) {
    const PlatformSymbol symbols[] = {ZLIB_FUNCTIONS(ZLIB_SYMBOL)};
    zlib.is_loaded = platform_load_library(ZLIB_SONAME, symbols, COUNT_OF(symbols));
}

struct Inflater {
    Codec codec;
    Bytes *bytes;
    int64_t at, end; /* what is left of the range, beyond the buffer */
    char *buffer;
    ZSTD_inBuffer input; /* the buffer and how much of it is taken, for either library */
    bool is_whole;       /* the stream may end here */
    ZSTD_DStream *zstd;
    z_stream zlib;
};

static bool start_zstd(Inflater *inflater, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_zstd);
    if (!zstd.is_loaded)
        return fail(error, "zstd data needs %s, which is not installed", ZSTD_SONAME);
    inflater->zstd = zstd.createDStream();
    return inflater->zstd || fail(error, "out of memory");
}

static bool start_zlib(Inflater *inflater, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_zlib);
    if (!zlib.is_loaded)
        return fail(error, "deflated data needs %s, which is not installed", ZLIB_SONAME);
    int status = zlib.inflateInit2_(&inflater->zlib, ZLIB_OR_GZIP, ZLIB_VERSION, sizeof(z_stream));
    return status == Z_OK || fail(error, "out of memory");
}

Inflater *inflater_new(Codec codec, Bytes *bytes, int64_t offset, int64_t size, Error *error) {
    Inflater *inflater = mem_new(Inflater);
    *inflater = (Inflater){codec, bytes, offset, .end = capped_add(offset, size)};
    if (codec == CODEC_ZSTD ? start_zstd(inflater, error) : start_zlib(inflater, error))
        return inflater;
    free(inflater);
    return NULL;
}

void inflater_free(Inflater *inflater) {
    if (!inflater)
        return;
    if (inflater->codec == CODEC_ZSTD)
        zstd.freeDStream(inflater->zstd);
    else
        zlib.inflateEnd(&inflater->zlib);
    free(inflater->buffer);
    free(inflater);
}

int64_t inflater_memory(const Inflater *inflater) {
    if (inflater->codec == CODEC_ZSTD)
        return INPUT_BYTES + (int64_t)zstd.sizeof_DStream(inflater->zstd);
    return INPUT_BYTES + ZLIB_MEMORY;
}

static bool refill(Inflater *inflater, Error *error) {
    if (inflater->input.pos < inflater->input.size || inflater->at == inflater->end)
        return true;
    int64_t size = MIN(inflater->end - inflater->at, INPUT_BYTES);
    if (!inflater->buffer)
        inflater->buffer = mem_resize(NULL, size, 1);
    if (!bytes_read(inflater->bytes, inflater->at, inflater->buffer, size, error))
        return false;
    inflater->input = (ZSTD_inBuffer){inflater->buffer, size, 0};
    inflater->at += size;
    return true;
}

/* A zstd stream may be several frames. */
static bool step_zstd(Inflater *inflater, ZSTD_outBuffer *output, Error *error) {
    if (inflater->is_whole && inflater->input.pos == inflater->input.size)
        return true;
    size_t status = zstd.decompressStream(inflater->zstd, output, &inflater->input);
    if (zstd.isError(status))
        return fail_damaged(error, "damaged zstd data: %s", zstd.getErrorName(status));
    inflater->is_whole = status == 0;
    return true;
}

static bool step_zlib(Inflater *inflater, ZSTD_outBuffer *output, Error *error) {
    ZSTD_inBuffer *input = &inflater->input;
    z_stream *stream = &inflater->zlib;
    if (inflater->is_whole || !input->src)
        return true;
    size_t room = MIN(output->size - output->pos, MOST_AT_ONCE);
    stream->next_in = (const Bytef *)input->src + input->pos;
    stream->avail_in = input->size - input->pos;
    stream->next_out = (Bytef *)output->dst + output->pos;
    stream->avail_out = room;
    int status = zlib.inflate(stream, Z_NO_FLUSH);
    input->pos = input->size - stream->avail_in;
    output->pos += room - stream->avail_out;
    inflater->is_whole = status == Z_STREAM_END;
    if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR)
        return true;
    return fail_damaged(error, "damaged deflated data: %s",
                        stream->msg ? stream->msg : "it cannot be inflated");
}

/* Fills `output`, unless the stream ends first. */
static bool fill(Inflater *inflater, ZSTD_outBuffer *output, Error *error) {
    while (output->pos < output->size) {
        if (!refill(inflater, error))
            return false;
        size_t before = inflater->input.pos + output->pos;
        bool ok = inflater->codec == CODEC_ZSTD ? step_zstd(inflater, output, error)
                                                : step_zlib(inflater, output, error);
        if (!ok)
            return false;
        if (inflater->input.pos + output->pos == before)
            return inflater->is_whole || fail_damaged(error, "compressed data is cut short");
    }
    return true;
}

bool inflater_read(Inflater *inflater, void *out, size_t size, Error *error) {
    ZSTD_outBuffer output = {out, size, 0};
    return fill(inflater, &output, error) &&
           (output.pos == size || fail_damaged(error, "it inflates to fewer bytes than it should"));
}

bool inflater_finish(Inflater *inflater, Error *error) {
    char past;
    ZSTD_outBuffer output = {&past, 1, 0};
    return fill(inflater, &output, error) &&
           (!output.pos || fail_damaged(error, "it inflates to more bytes than it should"));
}

/* Grows `output` until the stream ends in it. */
static bool fill_growing(Inflater *inflater, ZSTD_outBuffer *output, int64_t guess, int64_t most,
                         Error *error) {
    for (int64_t room = guess; output->pos == output->size; room = capped_mul(room, 2)) {
        if ((int64_t)output->pos > most)
            return fail(error, "it inflates to over the limit of %s", number_bytes(most).text);
        output->size = MIN(room, most) + 1;
        output->dst = mem_resize(output->dst, output->size, 1);
        if (!fill(inflater, output, error))
            return false;
    }
    return true;
}

char *inflate_all(Codec codec, const void *in, int64_t in_size, int64_t most, int64_t *size,
                  Error *error) {
    Inflater *inflater = inflater_new(codec, NULL, 0, 0, error);
    if (!inflater)
        return NULL;
    inflater->input = (ZSTD_inBuffer){in, in_size, 0};
    ZSTD_outBuffer output = {0};
    bool ok = fill_growing(inflater, &output, capped_mul(in_size + 1, FIRST_GUESS), most, error);
    inflater_free(inflater);
    if (!ok) {
        free(output.dst);
        return NULL;
    }
    ((char *)output.dst)[output.pos] = '\0';
    *size = (int64_t)output.pos;
    return output.dst;
}
