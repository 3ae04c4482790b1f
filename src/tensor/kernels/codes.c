#include "tensor/kernels/codes.h"

#include "tensor/kernels/avx2.h"

Fields fields_in_order(int skipped, int step, int bits) {
    Fields fields = {.stride = step, .bits = bits};
    for (int i = 0; i < FIELDS_AT_ONCE; i++)
        fields.starts[i] = skipped + i * step;
    return fields;
}

Fields fields_high_first(int skipped) {
    Fields fields = fields_in_order(4 * skipped, 4, 4);
    for (int i = 0; i < FIELDS_AT_ONCE; i++)
        fields.starts[i] ^= 4;
    return fields;
}

static void unpack(const Fields *given, const uint8_t *restrict in, int count,
                   float *restrict out) {
    Fields fields = *given; /* a copy stays in registers */
    int whole = count - count % FIELDS_AT_ONCE;
    for (int i = 0; i < whole; i += FIELDS_AT_ONCE, in += fields.stride)
        for (int place = 0; place < FIELDS_AT_ONCE; place++)
            out[i + place] = fields_value(&fields, in, place);
    for (int i = whole; i < count; i++)
        out[i] = fields_value(&fields, in, i - whole);
}

static void scale_by_groups(const Scaling *scaling, int count, float *restrict values) {
    for (int i = 0; i < count; i++) {
        int group = scaling->groups[i];
        float zero = scaling->zeros ? scaling->zeros[group] : 0;
        values[i] = (values[i] - zero) * scaling->scales[group];
    }
}

static inline float scaled(float code, float scale, float zero, bool adds_zero) {
    return adds_zero ? code * scale + zero : (code - zero) * scale;
}

static void scale(const Scaling *scaling, int count, float *restrict values) {
    const float *scales = scaling->scales;
    const float *zeros = scaling->zeros;
    bool adds = zeros && scaling->adds_zeros;
    if (scaling->groups) {
        scale_by_groups(scaling, count, values);
    } else if (scaling->block == 1) {
        for (int i = 0; i < count; i++)
            values[i] = scaled(values[i], scales[i], zeros ? zeros[i] : 0, adds);
    } else {
        int64_t end = scaling->block - scaling->used;
        for (int i = 0, block = 0; i < count; block++, end += scaling->block)
            for (int last = (int)MIN(end, count); i < last; i++)
                values[i] = scaled(values[i], scales[block], zeros ? zeros[block] : 0, adds);
    }
}

static void decode_columns(const Columns *columns, int count, float *out) {
    enum { STEP = 512 };
    const DType *type = columns->scale_type;
    float zeros[STEP] = {0};
    float scales[STEP];
    unpack(&columns->codes, columns->code_bytes, count, out);
    for (int done = 0; done < count; done += STEP) {
        int taken = MIN(STEP, count - done);
        int skipped = done / FIELDS_AT_ONCE * columns->zeros.stride;
        unpack(&columns->zeros, columns->zero_bytes + skipped, taken, zeros);
        type->decode(columns->scale_bytes + done * type->block_bytes, taken, scales);
        scale(&(Scaling){scales, zeros, .block = 1}, taken, out + done);
    }
}

CodeKernels code_kernels_up_to(KernelLevel level) {
    CodeKernels kernels = {unpack, scale, decode_columns};
#ifdef __x86_64__
    if (level >= KERNELS_AVX2 && has_avx2())
        avx2_tune_codes(&kernels);
#else
    (void)level;
#endif
    return kernels;
}
