/* What libFuzzer calls. TENSCOPE_FUZZ names the target. */
#include "tests/fuzz/engine/mutate.h"
#include "tests/fuzz/targets.h"

#include <unistd.h>

/* libFuzzer's calls have no context. */
static const FuzzTarget *target;
static char *folder;

static void remove_folder(void) {
    rmdir(folder);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    (void)argc, (void)argv;
    target = fuzz_target_named(getenv("TENSCOPE_FUZZ"));
    require(target);
    folder = fuzz_start();
    return atexit(remove_folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run(folder, (Input){(const char *)data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    bool protobuf = text_equal(target->name, "onnx");
    bool text = memmem(data, size, "{\"", 2) || text_equal(target->name, "slice");
    if (!size || !(protobuf || text) || rand_r(&seed) % (protobuf ? 8 : 2) == 0)
        return LLVMFuzzerMutate(data, size, most);
    Text input = {0};
    text_append(&input, (const char *)data, size);
    (protobuf ? mutate_protobuf : mutate_text)(&input, &seed);
    size = MIN(input.length, most);
    memcpy(data, text_string(&input), size);
    text_free(&input);
    return size;
}
