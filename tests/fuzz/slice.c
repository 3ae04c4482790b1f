/* Slices with the printer. The input is lines: a dtype; a shape; precision, threshold, edge items
 * and line width; then slices, each of the one before. What is left are the stored values. */
#include "tensor/slice.h"

#include "tensor/printer.h"
#include "tensor/stored.h"
#include "tests/fuzz/targets.h"

enum { SLICES = 2, MOST_VALUES = 2048, LINES = 8 };

static char *take_line(Arena *arena, Input *input) {
    Input line = input_take(input, "\n", 1);
    return arena_substring(arena, line.data, line.size);
}

static int read_numbers(char *text, int64_t *numbers, int most) {
    int count = 0;
    for (char *word; count < most && (word = strsep(&text, " "));)
        count += text_to_int(word, &numbers[count]);
    return count;
}

/* Within what the command accepts. */
static PrintOptions read_options(char *text) {
    int64_t numbers[5] = {0};
    read_numbers(text, numbers, COUNT_OF(numbers));
    return (PrintOptions){CLAMP(numbers[0], 0, LIMIT_PRECISION), MAX(numbers[1], 0),
                          CLAMP(numbers[2], 0, LIMIT_ELEMENTS),
                          CLAMP(numbers[3], 1, LIMIT_LINE_WIDTH),
                          CLAMP(numbers[4], SCI_AUTO, SCI_OFF)};
}

static void print(const Array *array, const PrintOptions *options) {
    Error error;
    Text text = {0};
    Printer *printer = printer_new(array);
    require(printer_prepare(printer, options, NULL, &error));
    int64_t count = printer_line_count(printer);
    for (int64_t line = count - 1; line >= 0; line -= 1 + count / LINES)
        require(printer_line(printer, line, &text, &error));
    printer_free(printer);
    text_free(&text);
}

/* A value read alone is the one that comes with all the others. */
static void compare_reads(Arena *arena, const Array *array) {
    Error error;
    size_t size = repr_size(array->dtype->repr);
    char *all = arena_alloc(arena, array->count, size), *one = arena_alloc(arena, 1, size);
    require(array_read_run(array, 0, array->count, all, &error));
    for (int64_t i = array->count - 1; i >= 0; i -= 1 + array->count / LINES) {
        require(array_read_run(array, i, 1, one, &error));
        require(memcmp(one, all + i * size, size) == 0);
    }
}

static bool attach_values(Arena *arena, Array *array, Input values) {
    const DType *dtype = array->dtype;
    if (!dtype || !dtype->decode || array->count > MOST_VALUES)
        return false;
    int64_t size = dtype_bytes(dtype, array->count);
    char *data = arena_alloc(arena, size, 1);
    for (int64_t i = 0; values.size && i < size; i++)
        data[i] = values.data[i % values.size];
    Storage storage = {.bytes = bytes_in_memory(arena, "values", data, size)};
    return stored_attach(array, arena, storage, "");
}

/* Experts on the first axis, and on the last a fused projection with two queries for each key. */
static const Meanings *make_meanings(Arena *arena, const Array *array) {
    if (array->rank < 1 || !array->count)
        return NULL;
    Meanings *meanings = arena_new(arena, Meanings);
    meanings->axes[0].kind = AXIS_EXPERTS;
    int64_t size = array->shape[array->rank - 1] / 8;
    if (size)
        meanings->axes[array->rank - 1] = (Meaning){.kind = AXIS_HEADS,
                                                    .projection_count = 3,
                                                    .projections = {
                                                        {"q", 4, size, 0, 4, 4 * size},
                                                        {"k", 2, size, 4 * size, 2, 2 * size},
                                                        {"v", 2, size, 6 * size, 2, 2 * size},
                                                    }};
    return meanings;
}

void fuzz_slice(const char *folder, Input input) {
    (void)folder;
    Arena arena = {0};
    Error error;
    Array base = {.dtype = dtype_named(take_line(&arena, &input))};
    int64_t shape[LIMIT_RANK + 1];
    int rank = read_numbers(take_line(&arena, &input), shape, COUNT_OF(shape));
    PrintOptions options = read_options(take_line(&arena, &input));
    const char *slices[SLICES];
    for (int i = 0; i < SLICES; i++)
        slices[i] = take_line(&arena, &input);
    bool ok =
        array_set_shape(&base, &arena, shape, rank, &error) && attach_values(&arena, &base, input);
    const Array *array = ok ? &base : NULL;
    for (int i = 0; i < SLICES && array; i++) {
        const Meanings *meanings = make_meanings(&arena, array);
        array = slice_parse(&arena, array, slices[i], &meanings, &error);
        if (!array)
            break;
        print(array, &options);
        compare_reads(&arena, array);
    }
    arena_free(&arena);
}
