/* What libFuzzer calls. TENSCOPE_FUZZ names the target. With TENSCOPE_FUZZ_VARIANTS it is
 * not run: so many variants of each input are written to the current folder instead. */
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

static void write_variant(const uint8_t *data, size_t size) {
    enum { MOST_MUTATIONS = 4, GROWTH = 1024 };
    static unsigned written;
    unsigned seed = ++written;
    size_t most = size + GROWTH;
    uint8_t *variant = mem_array(uint8_t, most);
    memcpy(variant, data, size);
    for (unsigned i = 0; i <= written % MOST_MUTATIONS; i++)
        size = LLVMFuzzerCustomMutator(variant, size, most, rand_r(&seed));
    char name[16];
    snprintf(name, sizeof name, "%u", written);
    FILE *file = fopen(name, "wb");
    require(file && fwrite(variant, 1, size, file) == size && fclose(file) == 0);
    free(variant);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *wanted = getenv("TENSCOPE_FUZZ_VARIANTS");
    int64_t count;
    if (!wanted || !text_to_int(wanted, &count))
        target->run(folder, (Input){(const char *)data, size});
    else
        while (size && count-- > 0)
            write_variant(data, size);
    return 0;
}
