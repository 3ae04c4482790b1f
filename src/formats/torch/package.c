/* torch.package: Python sources, pickles under any names, and the storages of them all in .data/.
 * A scripted module's pickles lie apart, in .data/ts_code/N/. */
#include "base/number.h"
#include "formats/strings.h"
#include "formats/torch/torch.h"
#include "formats/torch/walk.h"

#define OWN_FOLDER ".data"

typedef struct {
    const char *name; /* for its paths */
    Bytes *bytes;
} Resource;

typedef VEC(Resource) Resources;

static bool recognise(const Load *load) {
    return load->zip && archive_find_in(load->zip, OWN_FOLDER "/extern_modules") != NONE;
}

/* "net/model.pkl" is "net.model". */
static const char *name_resource(Arena *arena, const char *member) {
    if (text_starts(member, OWN_FOLDER "/"))
        member += strlen(OWN_FOLDER "/");
    char *name = arena_string(arena, member);
    char *extension = strrchr(text_after_last(name, '/'), '.');
    if (extension && extension > name)
        *extension = '\0';
    return strings_replace(name, '/', '.');
}

static bool may_be_pickle(const char *member) {
    if (text_starts(member, OWN_FOLDER "/"))
        return text_ends(member, ".pkl");
    return !text_ends(member, ".py") && !text_ends(member, "/");
}

/* Text and other binary resources may have any names too. */
static bool list_pickles(Archive *archive, Resources *pickles, Error *error) {
    archive_expect_documents(archive->zip, archive->bytes);
    for (int64_t i = 0; i < zip_member_count(archive->zip); i++) {
        const char *slash = strchr(zip_member_name(archive->zip, i), '/');
        if (!slash || !may_be_pickle(slash + 1))
            continue;
        const char *name = name_resource(&archive->scratch, slash + 1);
        char head[HEAD_BYTES + 1] = "";
        Bytes *bytes = zip_member_open(archive->zip, i, error);
        if (!bytes || !bytes_read(bytes, 0, head, MIN(bytes->size, HEAD_BYTES), error))
            return false;
        if (*head != '\x80' || !pickle_has_magic(head))
            continue;
        bytes = zip_member_open_document(archive->zip, i, error);
        if (!bytes)
            return false;
        vec_push(pickles, {name, bytes});
    }
    return pickles->count || fail(error, "a torch.package archive with no pickle, so no weights");
}

static bool walk_pickles(Walker *walker, const Resources *pickles) {
    Load *load = walker->load;
    Error *error = walker->error;
    int64_t memory = 0;
    bool any = false;
    for (int i = 0; i < pickles->count; i++) {
        const Resource *pickle = &pickles->items[i];
        if (!walk_next_pickle(walker, pickle->bytes)) {
            if (pickles->count == 1 || error->kind != ERROR_DAMAGED)
                return false;
            model_add_problem(load->model, "%s: '%s': %s", load->bytes->name, pickle->name,
                              error->text);
            continue;
        }
        memory += walker->archive->pickle.memory;
        if (memory > LIMIT_PICKLE_MEMORY)
            return fail(error, "its pickles need more than the limit of %s bytes of memory",
                        number_grouped(LIMIT_PICKLE_MEMORY).text);
        if (!walk_pickle(walker, pickles->count == 1 ? "" : pickle->name,
                         (Scope){.kind = KIND_UNRECORDED}))
            return false;
        torch_describe_pickle(load, walker->archive);
        any = true;
    }
    return any;
}

static bool load_file(Load *load, Error *error) {
    Archive archive = {&load->model->arena, load->bytes,          load->zip,
                       load->progress,      .layout = LAYOUT_ZIP, .records = OWN_FOLDER};
    Resources pickles = {0};
    Walker walker;
    walk_begin(&walker, load, &archive, error);
    bool ok = list_pickles(&archive, &pickles, error) && walk_pickles(&walker, &pickles);
    ok = walk_end(&walker, ok);
    vec_free(&pickles);
    archive_close(&archive);
    return ok;
}

const Format format_torch_package = {"torch.package", recognise, load_file};
