#include "tests/fuzz/targets.h"

#include "base/unicode.h"

#include <uv.h>

/* Formats are told apart by content, so those that share a function differ in their seeds. */
static const FuzzTarget targets[] = {
    {"safetensors", fuzz_safetensors},
    {"numpy", fuzz_file},
    {"hdf5", fuzz_file},
    {"gguf", fuzz_file},
    {"pickle", fuzz_file},
    {"torch", fuzz_zip},
    {"export", fuzz_zip},
    {"distributed", fuzz_folder},
    {"orbax", fuzz_tree},
    {"training", fuzz_training},
    {"saved", fuzz_saved},
    {"packed", fuzz_folder},
    {"architecture", fuzz_folder},
    {"tokenizer", fuzz_tokenizer},
    {"adapter", fuzz_adapter},
    {"flax", fuzz_file},
    {"onnx", fuzz_file},
    {"tflite", fuzz_file},
    {"keras", fuzz_folder},
    {"document", fuzz_file},
    {"slice", fuzz_slice},
    {"frames", fuzz_frames},
    {"requests", fuzz_requests},
    {"url", fuzz_url},
    {"hub", fuzz_hub},
    {"s3", fuzz_s3},
    {"headers", fuzz_headers},
    {"replies", fuzz_replies},
};

const FuzzTarget *fuzz_target_named(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (text_equal(targets[i].name, name))
            return &targets[i];
    return NULL;
}

char *fuzz_start(void) {
    json_init();
    unicode_init(false);
    char temporary[PATH_MAX];
    require(uv_os_tmpdir(temporary, &(size_t){sizeof temporary}) == 0);
    Text folder = {0};
    text_addf(&folder, "%s/tenscope-fuzz-XXXXXX", temporary);
    require(mkdtemp(folder.data));
    return folder.data;
}

void fuzz_abort(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: required: %s\n", file, line, condition);
    abort();
}

Input input_take(Input *input, const char *separator, size_t length) {
    const char *found = memmem(input->data, input->size, separator, length);
    Input front = {input->data, found ? (size_t)(found - input->data) : input->size};
    size_t taken = front.size + (found ? length : 0);
    *input = (Input){input->data + taken, input->size - taken};
    return front;
}

char *input_line(Arena *arena, Input *input) {
    Input line = input_take(input, "\n", 1);
    return arena_substring(arena, line.data, line.size);
}
