#include "agent/ggml/keys.h"

#include "agent/ggml/bounds.h"

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, TYPE_COUNT };

static const int sizes[TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

static bool is_number(int type) {
    return type >= 0 && type < TYPE_COUNT && sizes[type];
}

static void write_number(Output *out, const char *key, int type, const char *at) {
    union {
        uint64_t bits;
        float single;
        double wide;
    } number = {load_le(at, sizes[type])};
    int spare = 64 - 8 * sizes[type];
    if (type == F32)
        out_float(out, key, number.single);
    else if (type == F64)
        out_real(out, key, number.wide);
    else if (type == BOOL)
        out_bool(out, key, number.bits);
    else if (type == I8 || type == I16 || type == I32 || type == I64)
        out_int(out, key, (int64_t)(number.bits << spare) >> spare);
    else if (number.bits >> 53)
        out_textf(out, key, "%llu", (unsigned long long)number.bits);
    else
        out_int(out, key, (int64_t)number.bits);
}

static void write_list(Output *out, const Gguf *gguf, int64_t index) {
    int type = ggml.get_arr_type(gguf, index);
    size_t count = ggml.get_arr_n(gguf, index);
    if (count > MOST_KEY_ITEMS || (type != STRING && !is_number(type)))
        return;
    out_list(out, ggml.get_key(gguf, index));
    for (size_t i = 0; i < count; i++) {
        if (type == STRING)
            out_text(out, NULL, ggml.get_arr_str(gguf, index, i));
        else
            write_number(out, NULL, type,
                         (const char *)ggml.get_arr_data(gguf, index) + i * sizes[type]);
    }
    out_end_list(out);
}

void keys_write(Output *out, const Gguf *gguf) {
    out_object(out, NULL);
    for (int64_t i = 0; i < ggml.get_n_kv(gguf); i++) {
        int type = ggml.get_kv_type(gguf, i);
        if (type == ARRAY)
            write_list(out, gguf, i);
        else if (is_number(type))
            write_number(out, ggml.get_key(gguf, i), type, ggml.get_val_data(gguf, i));
        else if (type == STRING && strlen(ggml.get_val_str(gguf, i)) <= MOST_KEY_BYTES)
            out_text(out, ggml.get_key(gguf, i), ggml.get_val_str(gguf, i));
    }
    out_end_object(out);
}

/* The type is checked here, since ggml aborts when it is asked for another. */
static int64_t find(const Gguf *gguf, const char *key, int type) {
    for (int64_t i = 0; i < ggml.get_n_kv(gguf); i++)
        if (strcmp(ggml.get_key(gguf, i), key) == 0 && ggml.get_kv_type(gguf, i) == type)
            return i;
    return NONE;
}

const char *keys_text(const Gguf *gguf, const char *key) {
    int64_t index = find(gguf, key, STRING);
    return index == NONE ? NULL : ggml.get_val_str(gguf, index);
}

bool keys_are_of_later_part(const Gguf *gguf) {
    int64_t index = find(gguf, "split.no", U16);
    return index != NONE && load_le(ggml.get_val_data(gguf, index), sizes[U16]) > 0;
}
