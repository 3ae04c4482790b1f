/* The table of formats. To add one, give it a folder and a row. */
#include "formats/formats.h"

#include "formats/deepspeed/deepspeed.h"
#include "formats/document/file.h"
#include "formats/flax/flax.h"
#include "formats/gguf/gguf.h"
#include "formats/hdf5/hdf5.h"
#include "formats/keras/keras.h"
#include "formats/numpy/npy.h"
#include "formats/onnx/onnx.h"
#include "formats/orbax/orbax.h"
#include "formats/refusals.h"
#include "formats/safetensors/safetensors.h"
#include "formats/strings.h"
#include "formats/tflite/tflite.h"
#include "formats/torch/torch.h"
#include "io/tar.h"

enum { MOST_EXTENSIONS = 4 };

/* What a format is recognised by. Those with surer signs are asked first. */
typedef enum { SIGN_MAGIC, SIGN_LAYOUT, SIGN_SYNTAX, SIGN_PLAUSIBILITY, SIGN_COUNT } Sign;

typedef struct {
    const Format *format;
    const char *called; /* in the list of what can be opened; NULL if another row covers it */
    const char *extensions[MOST_EXTENSIONS]; /* of its weights in a folder, the preferred first */

    /* Its folder rules: formats.h explains them. */
    const char *not_weights; /* a file that has one of its extensions all the same */
    const char *(*folder_file)(FolderListing folder);
    const char *const *(*own_folders)(FolderListing folder);
    const char *unfinished_mark; /* in the name of such a folder */
    const char *metrics_file;
    const char *piece_extension;
    const char *index_extension; /* of a list of shards that the format reads itself */
    const char *pointer_file; /* holds the name of the current checkpoint's folder, or its number */
    const char *number_prefix; /* of a folder that is named by its number, in seven digits */
    const char *state_ending;  /* of the files that hold its optimizer */
    const char *numbered_name; /* of weights that have a number after it, and no extension */
    void (*path_of_key)(char *key);
    FolderRank folder_rank;
    Contents contents;
    bool needs_other_parts, holds_config, is_named_by_type;

    bool is_zip; /* as a rule */
    Sign sign;
} Row;

static void slashes_to_dots(char *key) {
    strings_replace(key, '/', '.');
}

/* In the order that a folder's files are preferred in. Those after NumPy's are second choices. */
static const Row rows[] = {
    {&format_safetensors, "safetensors", .sign = SIGN_LAYOUT, .extensions = {".safetensors"}},
    {&format_torch_distributed, .sign = SIGN_LAYOUT, .folder_file = torch_distributed_folder_file,
     .piece_extension = ".distcp", .pointer_file = "latest_checkpointed_iteration.txt",
     .number_prefix = "iter_", .state_ending = "distrib_optim.pt"},
    {&format_deepspeed, .sign = SIGN_MAGIC, .folder_file = deepspeed_folder_file,
     .pointer_file = "latest", .state_ending = "_optim_states.pt"},
    {&format_torch_package, .sign = SIGN_MAGIC},
    {&format_torch, "PyTorch", .sign = SIGN_LAYOUT, .extensions = {".bin", ".pt", ".pth", ".ckpt"},
     .not_weights = "training_args.bin", .is_zip = true},
    {&format_torch_export, .sign = SIGN_MAGIC, .extensions = {".pt2"}, .is_zip = true},
    {&format_gguf, "GGUF", .sign = SIGN_MAGIC, .extensions = {".gguf"}, .needs_other_parts = true,
     .holds_config = true, .is_named_by_type = true, .contents = CONTENTS_MODEL},
    {&format_onnx, "ONNX", .sign = SIGN_PLAUSIBILITY, .extensions = {".onnx"},
     .contents = CONTENTS_MODEL},
    {&format_npz, "NumPy", .sign = SIGN_LAYOUT, .extensions = {".npz"}, .contents = CONTENTS_ARRAYS,
     .is_zip = true},
    {&format_npy, .sign = SIGN_MAGIC, .extensions = {".npy"}, .contents = CONTENTS_ARRAY},
    {&format_orbax, "Orbax", .sign = SIGN_MAGIC, .folder_file = orbax_tree_file,
     .folder_rank = FOLDER_STEP, .own_folders = orbax_own_folders},
    {&format_orbax, .sign = SIGN_MAGIC, .folder_file = orbax_items_file, .folder_rank = FOLDER_STEP,
     .unfinished_mark = ORBAX_UNFINISHED, .metrics_file = ORBAX_METRICS},
    {&format_orbax, .sign = SIGN_MAGIC, .folder_file = orbax_early_file,
     .folder_rank = FOLDER_STEP},
    {&format_zarr, .sign = SIGN_MAGIC, .folder_file = zarr_folder_file,
     .folder_rank = FOLDER_ARRAYS, .own_folders = orbax_own_folders},
    {&format_flax, "Flax", .sign = SIGN_SYNTAX, .extensions = {".msgpack"},
     .numbered_name = "checkpoint_", .path_of_key = slashes_to_dots},
    {&format_keras, "Keras", .sign = SIGN_MAGIC,
     .extensions = {".keras", ".weights.json", ".weights.h5"}, .index_extension = ".weights.json"},
    {&format_hdf5, "HDF5", .sign = SIGN_LAYOUT, .extensions = {".h5", ".hdf5"},
     .path_of_key = keras_path_of_key, .contents = CONTENTS_ARRAYS},
    {&format_tflite, "TFLite", .sign = SIGN_MAGIC, .extensions = {".tflite"},
     .contents = CONTENTS_MODEL},
    {&format_litertlm, .sign = SIGN_MAGIC, .extensions = {".litertlm"}, .contents = CONTENTS_MODEL},
    {&format_task, .sign = SIGN_MAGIC, .extensions = {".task"}, .contents = CONTENTS_MODEL},
    {&format_document, "a model document", .sign = SIGN_SYNTAX},
};

static void refuse_unknown(const Load *load, Error *error) {
    const char *names[COUNT_OF(rows)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].called)
            names[count++] = rows[i].called;
    error_set(error, "unknown format: %s", load->zip ? "a zip archive, but not " : "not ");
    for (int i = 0; i < count; i++) {
        if (i)
            error_append(error, "%s", i == count - 1 ? " or " : ", ");
        error_append(error, "%s", names[i]);
    }
}

static const Format *find_format(const Load *load) {
    for (Sign sign = SIGN_MAGIC; sign < SIGN_COUNT; sign++)
        for (int i = 0; i < COUNT_OF(rows); i++)
            if (rows[i].sign == sign && rows[i].format->recognise(load))
                return rows[i].format;
    return NULL;
}

const Format *formats_recognise(const Load *load, Error *error) {
    const Format *format = load->bytes->size ? find_format(load) : NULL;
    if (format || refusal_explain(load, error))
        return format;
    if (load->bytes->size)
        refuse_unknown(load, error);
    else
        error_set_as(error, ERROR_DAMAGED, "the file is empty");
    return NULL;
}

const Format *formats_recognise_piped(const Load *load) {
    return format_document.recognise(load) ? &format_document : NULL;
}

/* One array among the files of a zipped folder does not make it NumPy's. */
static bool has_other_weights(const Zip *zip) {
    for (int64_t i = 0; i < zip_member_count(zip); i++) {
        const char *name = zip_member_name(zip, i);
        if (formats_preference(name) != NONE && !text_ends(name, ".npy"))
            return true;
    }
    return false;
}

/* PyTorch's own tar files start with this member. */
static bool is_torch_tar(Bytes *bytes) {
    Tar tar = {.bytes = bytes};
    bool is_torch = !tar_next(&tar, &(Error){0}) || text_is(&tar.name, "sys_info");
    tar_close(&tar);
    return is_torch;
}

bool formats_is_archive(const Load *load) {
    if (!load->zip && !tar_has_magic(load->head))
        return false;
    const Format *format = find_format(load);
    if (!load->zip)
        return !format || (format == &format_torch && !is_torch_tar(load->bytes));
    return !format || (format == &format_npz && has_other_weights(load->zip));
}

/* Which of the row's extensions the path has, or NONE. A numbered name counts as the first. */
static int find_extension(const Row *row, const char *path) {
    const char *name = row->numbered_name ? text_after_last(path, '/') : NULL;
    int64_t number;
    if (name && text_starts(name, row->numbered_name) &&
        text_to_int(name + strlen(row->numbered_name), &number))
        return 0;
    for (int i = 0; i < MOST_EXTENSIONS && row->extensions[i]; i++)
        if (text_ends(path, row->extensions[i]))
            return i;
    return NONE;
}

/* The first row that has the path's extension, or else one that says nothing. */
static const Row *row_named(const char *path) {
    static const Row unknown = {.contents = CONTENTS_UNKNOWN};
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (find_extension(&rows[i], path) != NONE)
            return &rows[i];
    return &unknown;
}

void formats_expect_header(Store *store, const char *path, int64_t listing_bytes) {
    enum { ZIP_END_BYTES = 66000 }; /* in which the end of its directory is sought */
    if (row_named(path)->is_zip) {
        store_expect(store, path, 0, 2 * listing_bytes); /* a pickle is wordier */
        store_expect(store, path, -(listing_bytes + ZIP_END_BYTES), INT64_MAX);
    } else {
        bool is_array = formats_contents(path) == CONTENTS_ARRAY;
        store_expect(store, path, 0, is_array ? HEAD_BYTES : listing_bytes);
    }
}

int formats_preference(const char *name) {
    for (int i = 0; i < COUNT_OF(rows); i++) {
        int extension = find_extension(&rows[i], name);
        if (extension != NONE && !text_equal(name, rows[i].not_weights))
            return i * MOST_EXTENSIONS + extension;
    }
    return NONE;
}

bool formats_is_second_choice(int preference) {
    return preference > formats_preference(".npy");
}

void formats_path_of_key(const char *shard, char *key) {
    const Row *row = row_named(shard);
    if (row->path_of_key)
        row->path_of_key(key);
}

static const Row *find_folder_row(FolderListing folder) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].folder_file && rows[i].folder_file(folder))
            return &rows[i];
    return NULL;
}

const char *formats_folder_file(FolderListing folder) {
    const Row *row = find_folder_row(folder);
    return row ? row->folder_file(folder) : NULL;
}

FolderRank formats_folder_rank(FolderListing folder) {
    const Row *row = find_folder_row(folder);
    return row ? row->folder_rank : FOLDER_WEIGHTS;
}

const char *const *formats_own_folders(FolderListing folder) {
    const Row *row = find_folder_row(folder);
    return row && row->own_folders ? row->own_folders(folder) : NULL;
}

bool formats_names_unfinished(const char *folder) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].unfinished_mark && strstr(folder, rows[i].unfinished_mark))
            return true;
    return false;
}

const char *formats_folder_metrics(FolderListing folder) {
    for (int i = 0; i < COUNT_OF(rows); i++) {
        const char *file = rows[i].metrics_file;
        for (int j = 0; file && j < folder.count; j++) {
            const char *name = folder.items[j].name;
            if (text_equal(file, name) || (text_starts(file, name) && file[strlen(name)] == '/'))
                return file;
        }
    }
    return NULL;
}

const char *formats_metrics_file(const char *path) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].metrics_file && text_ends(path, rows[i].metrics_file))
            return rows[i].metrics_file;
    return NULL;
}

const char *formats_pointer_file(FolderListing folder) {
    for (int i = 0; i < COUNT_OF(rows); i++) {
        const FolderEntry *entry = listing_find(folder, rows[i].pointer_file);
        if (entry && entry->kind == ENTRY_FILE)
            return entry->name;
    }
    return NULL;
}

const char *formats_pointed_folder(Arena *arena, const char *pointer_file, const char *word) {
    int64_t number;
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].number_prefix && text_equal(pointer_file, rows[i].pointer_file) &&
            text_to_int(word, &number))
            return arena_printf(arena, "%s%07lld", rows[i].number_prefix, (long long)number);
    return word;
}

bool formats_is_training_state(const char *name) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].state_ending && text_ends(name, rows[i].state_ending))
            return true;
    return false;
}

Contents formats_contents(const char *name) {
    return text_ends(name, ".pkl") ? CONTENTS_ANY : row_named(name)->contents;
}

bool formats_has_rare_extension(const char *name) {
    static const char *const rare[] = {".nemo",        ".mar", ".ot",  ".ptl", ".sft",
                                       ".torchscript", ".th",  ".jit", NULL};
    return text_index(strrchr(name, '.'), rare) != NONE || text_ends(name, ".pth.tar") ||
           text_ends(name, ".pt.tar");
}

bool formats_is_piece(const char *path) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].piece_extension && text_ends(path, rows[i].piece_extension))
            return true;
    return false;
}

bool formats_has_own_index(const char *path) {
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].index_extension && text_ends(path, rows[i].index_extension))
            return true;
    return false;
}

bool formats_needs_other_parts(const char *path) {
    return row_named(path)->needs_other_parts;
}

bool formats_holds_config(const char *path) {
    return row_named(path)->holds_config;
}

bool formats_is_named_by_type(const char *path) {
    return row_named(path)->is_named_by_type;
}
