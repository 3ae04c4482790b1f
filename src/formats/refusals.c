#include "formats/refusals.h"

enum { SEARCHED_BYTES = 1 << 20 };

/* A thing is known by any one of its signs. */
typedef struct {
    const char *what;

    struct {
        const char *bytes;
        int length, offset;
    } magics[5];
    const char *inside;     /* some text near its start, which overrules a format that failed */
    const char *endings[4]; /* of its path; one that starts with a slash is a whole name */
    const char *in_name;
    const char *entry, *beside; /* a file of a folder, and the folder that lies beside it */

    bool is_weights; /* those names are of weights, which a folder's totals then lack */
} Refusal;

#define AT(offset, text) \
    { text, sizeof(text) - 1, offset }
#define START(text) AT(0, text)

#define NOT_READ ", which is not read; "
#define TO_ONNX "export it to ONNX"
#define USE_SOURCE "open the model that it was made from"
#define NAME_FOLDER "; for the model that it belongs to, name its folder"
#define UNPACK(tool, command) "compressed with " tool "; unpack it first, with " command

// clang-format off
static const Refusal refusals[] = {
    /* In place of a download. */
    {"a Git LFS pointer, not the model; download it with git lfs pull",
     .magics = {START("version https://git-lfs")}},
    {"a git-annex pointer, not the model; download it with git annex get",
     .magics = {START("/annex/objects/")}},
    {"a link that was copied as text, not the model; copy it again, following links",
     .magics = {START("../../blobs/"), START("../../../blobs/"), START("XSym\n")}},
    {"a web page, not a model; the download went wrong",
     .magics = {START("<!DOCTYPE"), START("<!doctype"), START("<html"), START("<HTML")}},
    {"a server's refusal, not a model; log in, check the address, and download it again",
     .magics = {START("Entry not found"), START("Repository not found"), START("Invalid username"),
                START("Access to model"), START("{\"error\"")}},
    {"a redirection, not a model; download it again, with curl -L",
     .magics = {START("Found. Redirecting"), START("Temporary Redirect")}},
    {"a DVC pointer, not the model; download it with dvc pull", .endings = {".dvc"}},

    /* Packed. */
    {UNPACK("gzip", "gunzip or tar xf"), .magics = {START("\x1f\x8b")}},
    {UNPACK("zstd", "unzstd"), .magics = {START("\x28\xb5\x2f\xfd")}},
    {UNPACK("xz", "unxz"), .magics = {START("\xfd" "7zXZ\0")}},
    {UNPACK("bzip2", "bunzip2"), .magics = {AT(4, "1AY&SY")}},
    {UNPACK("lz4", "unlz4"), .magics = {START("\x04\x22\x4d\x18")}},
    {UNPACK("lzma", "unlzma"), .magics = {START("\x5d\0\0\x80\0"), START("\x5d\0\0\x40\0")}, .endings = {".lzma"}},
    {UNPACK("compress", "uncompress"), .magics = {START("\x1f\x9d")}},
    {UNPACK("Brotli", "brotli -d"), .endings = {".br"}},
    {UNPACK("7-Zip", "7z x"), .magics = {START("7z\xbc\xaf\x27\x1c")}},
    {UNPACK("RAR", "unrar x"), .magics = {START("Rar!\x1a\x07")}},
    {"compressed with zlib, as by joblib.dump; load it, and save the arrays with numpy.savez",
     .magics = {START("\x78\x01"), START("\x78\x5e"), START("\x78\x9c"), START("\x78\xda"), START("ZF0x")}},
    {"one piece of a file that was split; join them first, with cat",
     .endings = {".002", ".z01", "-split-b"}, .in_name = ".part2of"},
    {"text in UTF-16, as PowerShell redirects it; save it as UTF-8",
     .magics = {START("\xff\xfe{\0"), START("\xfe\xff\0{")}},

    /* Other formats of models. */
    {"a PyTorch checkpoint that was unzipped; open the file that it came from, or zip the folder again",
     .entry = "data.pkl", .beside = "data"},
    {"a joblib file" NOT_READ "load it with joblib, and save the arrays with numpy.savez",
     .inside = "joblib.numpy_pickle", .endings = {".joblib"}, .is_weights = true},
    {"a TensorFlow SavedModel or graph" NOT_READ "convert it with tf2onnx",
     .endings = {"/saved_model.pb", "graph.pb", "/model.pb"}, .is_weights = true},
    {"a TensorFlow checkpoint" NOT_READ "read it with tf.train.load_checkpoint, and save the arrays with numpy.savez",
     .in_name = ".data-0", .is_weights = true},
    {"a part of a TensorFlow checkpoint" NOT_READ "read it with tf.train.load_checkpoint, and save the arrays with numpy.savez",
     .magics = {START("model_checkpoint_path:")}, .endings = {".index", ".meta"}},
    {"a GGML file, from before GGUF" NOT_READ "convert it to GGUF, or " USE_SOURCE,
     .magics = {START("lmgg"), START("fmgg"), START("tjgg"), START("algg")}, .endings = {".ggml"}, .is_weights = true},
    {"an OpenVINO model" NOT_READ USE_SOURCE,
     .inside = "<net name=", .endings = {"/openvino_model.bin", "/openvino_model_qint8_quantized.bin"}, .is_weights = true},
    {"a Core ML model" NOT_READ USE_SOURCE,
     .endings = {".mlmodel", "/weights/weight.bin"}, .is_weights = true},
    {"an ExecuTorch program" NOT_READ "open the .pt2 that it was made from",
     .magics = {AT(4, "ET12")}, .endings = {".pte"}, .is_weights = true},
    {"a model in ONNX Runtime's own format" NOT_READ "open the .onnx that it was made from",
     .magics = {AT(4, "ORTM")}, .endings = {".ort"}, .is_weights = true},
    {"a TensorRT engine" NOT_READ "open the .onnx that it was built from",
     .magics = {START("ftrt"), START("ptrt")}, .endings = {".engine", ".trt"}, .is_weights = true},
    {"a Caffe model" NOT_READ TO_ONNX, .endings = {".caffemodel"}, .is_weights = true},
    {"a PaddlePaddle model" NOT_READ "convert it with paddle2onnx", .endings = {".pdiparams", ".pdparams"}, .is_weights = true},
    {"a Lua Torch file" NOT_READ "convert it to PyTorch", .endings = {".t7"}, .is_weights = true},
    {"a model of decision trees, which has no tensors; to see its graph, " TO_ONNX,
     .magics = {START("tree\nversion="), START("CBM1"), START("{L\0\0\0\0\0\0\0\7learner"), START("{\"learner\"")}},

    /* What lies beside a model. */
    {"the values of an ONNX model; name the .onnx file beside it",
     .endings = {".onnx_data", ".onnx.data"}},
    {"a tokenizer, which has no weights" NAME_FOLDER,
     .endings = {"/tokenizer.json", "/vocab.json", "/vocab.txt", "/merges.txt"}},
    {"a tokenizer, which has no weights" NAME_FOLDER,
     .endings = {"/tokenizer.model", "/spiece.model", ".bpe.model", ".tiktoken"}},
    {"a config, which has no weights" NAME_FOLDER, .endings = {".yaml", ".yml", ".toml"}},
    {"a TensorBoard log, not a model; open it with tensorboard", .in_name = ".tfevents."},
    {"a table of data, not a model", .magics = {START("PAR1"), START("ARROW1")}},
    {"a picture or a document, not a model",
     .magics = {START("\x89PNG"), START("\xff\xd8\xff"), START("GIF8"), START("%PDF")}},
    {"a program or a library, not a model", .magics = {START("\x7f" "ELF")}},
    {"a llamafile; take its .gguf out with unzip", .magics = {START("MZqFpD")}},
};
// clang-format on

const char *const unfinished_endings[] = {".incomplete", ".part",  ".partial", ".crdownload",
                                          ".download",   ".aria2", ".!qB",     NULL};

bool refusal_names_unfinished(const char *name) {
    return text_index(strrchr(name, '.'), unfinished_endings) != NONE;
}

static bool has_name(const Refusal *refusal, const char *path) {
    for (int i = 0; i < COUNT_OF(refusal->endings) && refusal->endings[i]; i++) {
        const char *ending = refusal->endings[i];
        if (text_ends(path, ending) || (*ending == '/' && text_equal(path, ending + 1)))
            return true;
    }
    return refusal->in_name && strstr(text_after_last(path, '/'), refusal->in_name);
}

/* A magic that is too short to be sure of would call a damaged model something else. */
static bool has_magic(const Refusal *refusal, const Load *load, int shortest) {
    for (int i = 0; i < COUNT_OF(refusal->magics) && refusal->magics[i].bytes; i++) {
        int length = refusal->magics[i].length;
        if (length >= shortest &&
            memcmp(load->head + refusal->magics[i].offset, refusal->magics[i].bytes, length) == 0)
            return true;
    }
    return false;
}

static const char *find_by_content(const Load *load, int shortest_magic) {
    for (int i = 0; i < COUNT_OF(refusals); i++)
        if (has_magic(&refusals[i], load, shortest_magic))
            return refusals[i].what;
    int64_t size = MIN(load->bytes->size, SEARCHED_BYTES);
    char *start = load->zip ? NULL : bytes_load(load->bytes, 0, size, &(Error){0});
    const char *what = NULL;
    for (int i = 0; start && !what && i < COUNT_OF(refusals); i++) {
        const char *inside = refusals[i].inside;
        if (inside && memmem(start, size, inside, strlen(inside)))
            what = refusals[i].what;
    }
    free(start);
    return what;
}

static const char *find_by_name(const char *path, bool weights_only) {
    for (int i = 0; i < COUNT_OF(refusals); i++)
        if ((refusals[i].is_weights || !weights_only) && has_name(&refusals[i], path))
            return refusals[i].what;
    return NULL;
}

const char *refusal_names_weights(const char *path) {
    return find_by_name(path, true);
}

const char *refusal_of_folder(FolderListing listing) {
    for (int i = 0; i < COUNT_OF(refusals); i++)
        if (refusals[i].entry && listing_find(listing, refusals[i].entry) &&
            listing_find(listing, refusals[i].beside))
            return refusals[i].what;
    return NULL;
}

const char *refusal_of_piece(Store *store, const char *path) {
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        const Refusal *refusal = &refusals[i];
        if (!text_equal(text_after_last(path, '/'), refusal->entry))
            continue;
        const char *folder = path_folder(store->arena, path);
        if (store_has_folder(store, path_join(store->arena, folder, refusal->beside)) &&
            store_has(store, path_join(store->arena, folder, "version")))
            return refusal->what;
    }
    return NULL;
}

/* Under its own name, or with the file of a downloader beside it. */
static bool is_unfinished(const Load *load) {
    Text other = {0};
    bool found = refusal_names_unfinished(load->bytes->name);
    if (load->store->is_remote)
        return found;
    for (const char *const *ending = unfinished_endings; *ending && !found; ending++) {
        text_clear(&other);
        text_addf(&other, "%s%s", load->bytes->name, *ending);
        found = store_has(load->store, other.data);
    }
    text_free(&other);
    return found;
}

static bool starts_with_zeros(const Load *load) {
    return load->bytes->size && !*load->head &&
           memcmp(load->head, load->head + 1, HEAD_BYTES - 1) == 0;
}

/* JSON that slips before its first key, so that nothing recognised it. */
static bool explain_slip(const Load *load, Error *error) {
    const char *start = load->head + strspn(load->head, "\xef\xbb\xbf \t\r\n");
    bool has_comment = text_starts(start, "//") || text_starts(start, "/*");
    if (*start != '{' && !(has_comment && strstr(start, "\n{")))
        return false;
    Arena scratch = {0};
    JsonFault fault;
    bool is_sound = json_parse_quietly(&scratch, load->head, strlen(load->head), &fault);
    arena_free(&scratch);
    if (is_sound || !fault.cause)
        return false;
    json_fail_at(fault, error);
    return true;
}

bool refusal_explain(const Load *load, Error *error) {
    const char *what = find_by_content(load, 0);
    if (!what && is_unfinished(load))
        what = UNFINISHED_DOWNLOAD;
    if (!what && load->bytes->size)
        what = find_by_name(load->bytes->name, false);
    if (what)
        error_set(error, "%s", what);
    else if (starts_with_zeros(load))
        error_set_as(error, ERROR_DAMAGED,
                     "it starts with nothing but zeros, as an unfinished download or copy does; "
                     "download it again");
    else
        return explain_slip(load, error);
    return true;
}

void refusal_reconsider(const Load *load, Error *error) {
    enum { SURE_MAGIC = 8 };
    if (error->kind != ERROR_DAMAGED && error->kind != ERROR_OTHER)
        return;
    const char *what = find_by_content(load, SURE_MAGIC);
    if (!what)
        what = find_by_name(load->bytes->name, false);
    if (what)
        error_set(error, "%s", what);
    else if (is_unfinished(load))
        error_set(error, UNFINISHED_DOWNLOAD);
}
