/* What a scheme is given to recognise its tensors with, and to join them into a weight. */
#pragma once

#include "formats/packed/reader.h"
#include "formats/packed/settings.h"

enum { MOST_PIECES = 16, MOST_EXPECTED_LABELS = 8 };

/* A way in which weights contradict their settings. */
typedef struct {
    const char *topic;
    const char *first; /* an example */
    int count;
} Contradiction;

/* One tensor, which may hold the codes of a weight. */
typedef struct {
    Model *model;
    const Settings *settings;
    int codes;
    int wrapper;             /* the tensor subclass that its pickle makes it a piece of, or NONE */
    const char *refusal;     /* why a scheme that knows it leaves it as stored, or NULL */
    bool has_others;         /* its module has more tensors than it and one more */
    int pieces[MOST_PIECES]; /* found so far */
    int piece_count;
    Text codes_path, path;
    FetchPool *pool; /* shared by the model's weights; made by the first */
    Arena *scratch;
    const char *expected[MOST_EXPECTED_LABELS]; /* of the small pieces that have been hinted */
    int expected_count;
    VEC(Contradiction) contradictions;
    struct {
        const Settings *settings;
        int seen;
        bool wrong;
    } zeros; /* how GPTQ's were found in the weights that were sampled */
} Pairing;

/* Starts on another tensor. */
void pairing_turn_to(Pairing *pairing, int codes);

/* Of the codes. Valid until the next turn. */
const char *pairing_path(Pairing *pairing);

/* Each is true when it has made a weight of the tensor. */
bool pair_comfy(Pairing *pairing);
bool pair_keras(Pairing *pairing);
bool pair_mlx(Pairing *pairing);
bool pair_modelopt(Pairing *pairing);
bool pair_quanto(Pairing *pairing);
bool pair_torchao(Pairing *pairing);
bool pair_gptq_or_awq(Pairing *pairing);
bool pair_bitsandbytes_4bit(Pairing *pairing);
bool pair_bitsandbytes_8bit(Pairing *pairing);
bool pair_scaled(Pairing *pairing);
bool pair_mxfp4(Pairing *pairing);
bool pair_compressed(Pairing *pairing);

/* The tensor whose path is that of the codes with `suffix` in place of `cut`, or NONE. It will
 * be a piece of the weight. */
int pairing_take(Pairing *pairing, const char *cut, const char *suffix);

/* The same, but it stays what it is. */
int pairing_find(const Pairing *pairing, const char *cut, const char *suffix);

/* The path of the codes, with `suffix` in place of `cut`. Valid until the next call. */
const char *pairing_path_with(Pairing *pairing, const char *cut, const char *suffix);

/* Takes the scales of a layer's input and output, which say nothing about its weight but are no
 * parameters. With no `cut`, their names follow that of the codes and a "_". */
void pairing_take_input_scales(Pairing *pairing, const char *cut);

/* A tensor's type and shape; for NONE, it has neither. Valid until pairing_join. */
const Array *pairing_array(const Pairing *pairing, int tensor);

/* Hints the first `count` elements of the tensors that have its label: what is
 * read of one layer will be of the others. `is_sampled`, unless NULL, picks among them by number.
 */
void pairing_expect_like(Pairing *pairing, int tensor, int64_t count, bool (*is_sampled)(int));

/* All the values of a small tensor. */
bool pairing_read(Pairing *pairing, int tensor, void *out);

/* The first stored bytes of a tensor, which has that many: a whole number of its elements. */
bool pairing_read_bytes(const Pairing *pairing, int tensor, int64_t size, uint8_t *out);

/* The JSON in a small tensor of bytes, or NULL. */
const cJSON *pairing_read_json(Pairing *pairing, int tensor, const char *noun, Arena *arena);

/* Keeps other schemes from the tensor, which is shown as stored. Always false. */
bool pairing_refuse(Pairing *pairing, const char *why);

/* Records that the weight contradicts its settings. `topic` is a literal; the text follows the
 * path of the codes. */
PRINTF_LIKE(3)
void pairing_contradict(Pairing *pairing, const char *topic, const char *format, ...);

/* These record it if the settings name widths or sizes of groups, and none of them fits. */
void pairing_check_width(Pairing *pairing, int bits);
void pairing_check_groups(Pairing *pairing, int64_t size, int64_t groups);

/* Adds a tensor to those that have this doubt. */
void pairing_doubt(Model *model, const char *why);

/* True when the path of the codes ends in this name, after a dot or nothing. */
bool pairing_is_named(const Pairing *pairing, const char *name);

/* True when the config names no method, or one of these, which end with NULL. */
bool pairing_allows(const Pairing *pairing, const char *const *methods);

/* How many of `size` elements share each of `scales` scales: `recorded` if that fits, and else
 * what the sizes imply. 0 when they imply nothing. Sets `*note` if it had to assume. */
int64_t pairing_block_size(int64_t size, int64_t scales, int64_t recorded, const char **note);

/* True unless `count` is over the limit, which a note then names. */
bool pairing_within(Pairing *pairing, int64_t count, int64_t limit, const char *noun);

typedef struct {
    const DType *dtype;
    const int64_t *shape; /* NULL for that of the codes */
    int rank;
    const char *cut, *suffix; /* its path, as for pairing_take; NULL for that of the codes */
    const char *note;         /* what was assumed, or NULL */
    Packed *reader;           /* of `reader_size` bytes, which are copied */
    size_t reader_size;
    bool is_transposed; /* `shape` and `reader` are those of the matrix turned round */
} Weight;

/* Makes the weight of the codes and all that was taken. False, with nothing changed, if its path
 * is taken or it is over a limit. */
bool pairing_join(Pairing *pairing, Weight weight);

static inline bool is_matrix(const Array *array, const DType *dtype) {
    return array->rank == 2 && array->dtype == dtype;
}

/* True for floats of 32 bits or fewer. */
static inline bool holds_floats(const Array *array) {
    return array->dtype && array->dtype->repr == REPR_F32;
}

/* True for signed ones. */
static inline bool holds_integers(const Array *array) {
    return array->dtype && array->dtype->repr == REPR_I64;
}

/* True for floats of one byte each that can be codes. */
static inline bool holds_float8(const Array *array) {
    return holds_floats(array) && array->dtype->block_bytes == 1 &&
           array->dtype->block_elements == 1 && array->dtype != DTYPE(F8E8M0);
}

/* The type of a packed weight. Its size is that of its pieces. */
#define PACKED_DTYPE(name) \
    { name, 1, 0, REPR_F32, NULL, "<f4", NULL }
