#include "analysis/fit/packing.h"

#include <ctype.h>

#define PLAIN(name) \
    { name, name, PACKING_PLAIN, 0, 0, 0, NULL }
#define MIXTURE(name, type) \
    { name, type, PACKING_GGML, 0, 0, 0, NULL }
#define GGML(name) MIXTURE(name, name)

static const Packing packings[] = {
    PLAIN("f64"),
    PLAIN("f32"),
    PLAIN("bf16"),
    PLAIN("f16"),
    {"f8e4m3", "f8e4m3", PACKING_LINEAR, 128, 128, 32, "with an f32 scale for each 128×128"},
    {"f8e5m2", "f8e5m2", PACKING_LINEAR, 128, 128, 32, "with an f32 scale for each 128×128"},
    {"int8", "i8", PACKING_LINEAR, 1, 0, 32, "with an f32 scale a row, as in bitsandbytes"},
    {"nf4", "u4", PACKING_LINEAR, 1, 64, 32, "with an f32 scale for each 64, as in bitsandbytes"},
    {"fp4", "u4", PACKING_LINEAR, 1, 64, 32, "with an f32 scale for each 64, as in bitsandbytes"},
    {"int4", "u4", PACKING_LINEAR, 1, 128, 20, "in groups of 128, as in GPTQ and AWQ"},
    {"nvfp4", "f4e2m1", PACKING_LINEAR, 1, 16, 8, "with an 8-bit scale for each 16"},
    {"mxfp4", "f4e2m1", PACKING_LINEAR, 1, 32, 8, "with an 8-bit scale for each 32"},
    GGML("q8_0"),
    GGML("q6_k"),
    GGML("q5_k"),
    MIXTURE("q5_k_s", "q5_k"),
    GGML("q5_1"),
    GGML("q5_0"),
    GGML("q4_k"),
    MIXTURE("q4_k_s", "q4_k"),
    GGML("q4_1"),
    GGML("q4_0"),
    GGML("iq4_nl"),
    GGML("iq4_xs"),
    MIXTURE("q3_k_l", "q3_k"),
    GGML("q3_k"),
    MIXTURE("q3_k_s", "q3_k"),
    MIXTURE("iq3_m", "iq3_s"),
    GGML("iq3_s"),
    GGML("q2_k"),
    GGML("iq2_xs"),
    GGML("iq2_xxs"),
    GGML("iq1_m"),
    GGML("iq1_s"),
};

static const struct {
    const char *other, *own;
} spellings[] = {
    {"float64", "f64"},   {"fp64", "f64"},    {"float32", "f32"}, {"fp32", "f32"},
    {"bfloat16", "bf16"}, {"float16", "f16"}, {"fp16", "f16"},    {"half", "f16"},
    {"fp8", "f8e4m3"},    {"f8", "f8e4m3"},   {"i8", "int8"},     {"i4", "int4"},
    {"q5_k_m", "q5_k"},   {"q4_k_m", "q4_k"}, {"q3_k_m", "q3_k"}, {"float8_e4m3fn", "f8e4m3"},
};

static const char *own_spelling(const char *name, Text *lower) {
    for (; *name; name++)
        text_repeat(lower, (char)tolower((unsigned char)*name), 1);
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (text_equal(spellings[i].other, text_string(lower)))
            return spellings[i].own;
    return text_string(lower);
}

const Packing *packing_named(const char *name, Error *error) {
    Text text = {0};
    const char *own = own_spelling(name, &text);
    const Packing *found = NULL;
    for (int i = 0; i < COUNT_OF(packings); i++)
        if (text_equal(packings[i].name, own))
            found = &packings[i];
    text_clear(&text);
    for (int i = 0; !found && i < COUNT_OF(packings); i++)
        text_addf(&text, "%s%s", i ? ", " : "", packings[i].name);
    if (!found)
        error_set(error, "--dtype does not know '%s'; it takes %s", name, text_string(&text));
    text_free(&text);
    return found;
}

const DType *packing_find_dtype(const char *name) {
    Text lower = {0};
    const char *own = own_spelling(name, &lower);
    const DType *dtype = dtype_named(own);
    if (text_equal(own, "int8"))
        dtype = DTYPE(I8);
    if (text_equal(own, "int4"))
        dtype = DTYPE(I4);
    text_free(&lower);
    return dtype;
}
