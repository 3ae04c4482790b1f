/* Each target gives bytes to a parser, and uses the result as the product does. A fault ends the
 * process. libFuzzer drives them (engine/), and so does unit/test_fuzz_regressions.c. */
#pragma once

#include "lines/outline.h"
#include "model/model.h"

typedef struct {
    const char *data; /* with no NUL after it */
    size_t size;
} Input;

typedef struct {
    const char *name;
    void (*run)(const char *folder, Input input);
} FuzzTarget;

/* NULL if there is none of that name. */
const FuzzTarget *fuzz_target_named(const char *name);

/* Call once. Returns a new, empty folder for the targets' files; they leave it empty. */
char *fuzz_start(void);

/* For the files of the targets. */

#define require(condition) ((condition) ? (void)0 : fuzz_abort(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_abort(const char *condition, const char *file, int line);

/* Cuts what comes before `separator`, or all of it, from the front of the input. */
Input input_take(Input *input, const char *separator, size_t length);
char *input_line(Arena *arena, Input *input);

void fuzz_file(const char *folder, Input input);
void fuzz_safetensors(const char *folder, Input input);
void fuzz_zip(const char *folder, Input input);
void fuzz_folder(const char *folder, Input input);
void fuzz_tree(const char *folder, Input input);
void fuzz_training(const char *folder, Input input);
void fuzz_saved(const char *folder, Input input);
void fuzz_tokenizer(const char *folder, Input input);
void fuzz_adapter(const char *folder, Input input);
void fuzz_slice(const char *folder, Input input);
void fuzz_frames(const char *folder, Input input);
void fuzz_requests(const char *folder, Input input); /* in tests/ggml/fuzz.c */
void fuzz_url(const char *folder, Input input);
void fuzz_hub(const char *folder, Input input);
void fuzz_s3(const char *folder, Input input);
void fuzz_headers(const char *folder, Input input);
void fuzz_replies(const char *folder, Input input);

void use_model(const Model *model);
void use_health(const Model *model); /* checks it, with the files beside it */
void use_array(const Array *array);
void use_outline(Outline *outline); /* frees it */
