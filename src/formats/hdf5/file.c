/* The superblock, with which a file starts. */
#include "formats/hdf5/file.h"

#include "base/number.h"

#define SIGNATURE "\x89HDF\r\n\x1a\n"

enum { MAGIC_BYTES = sizeof SIGNATURE - 1, SMALLEST_USER_BLOCK = 512 };

static const Structure superblock = {.name = "superblock"};
static const Structure checked_superblock = {"superblock", NULL, .has_checksum = true};

/* A user block of any power of two may come first. */
static int64_t find_superblock(Bytes *bytes) {
    for (int64_t at = 0; at < bytes->size && at <= LIMIT_HDF5_USER_BLOCK;
         at = at ? 2 * at : SMALLEST_USER_BLOCK) {
        char magic[MAGIC_BYTES];
        if (!bytes_read(bytes, at, magic, sizeof magic, &(Error){0}))
            break;
        if (memcmp(magic, SIGNATURE, sizeof magic) == 0)
            return at;
    }
    return NONE;
}

/* The search takes reads, which the files of other formats should not pay for. */
static bool may_have_user_block(const Load *load) {
    static const char *const endings[] = {".h5", ".hdf5", ".hdf", ".he5", ".nc", ".mat", NULL};
    return text_starts(load->head, "MATLAB 7.3") ||
           text_index(strrchr(load->bytes->name, '.'), endings) != NONE;
}

bool hdf5_recognise(const Load *load) {
    return memcmp(load->head, SIGNATURE, MAGIC_BYTES) == 0 ||
           (!load->zip && may_have_user_block(load) && find_superblock(load->bytes) != NONE);
}

static bool is_width(int size) {
    return size == 2 || size == 4 || size == 8;
}

/* Reads the version and the sizes, and gives the fields from the base address on. */
static bool read_superblock(Hdf5 *file, int64_t address, Fields *rest, Error *error) {
    enum { OPEN_FOR_WRITING = 1, SHORTEST = 16 };
    Hdf5Input *input = &file->input;
    Hdf5Units *units = &input->units;
    Fields fields;
    if (!h5_read(input, &superblock, address, SHORTEST, &fields, error))
        return false;
    skip_fields(&fields, MAGIC_BYTES);
    file->version = take_byte(&fields);
    if (file->version > 3)
        return fail(error, "its HDF5 superblock has version %d, and only 0 to 3 are known",
                    file->version);
    bool is_old = file->version < 2;
    skip_fields(&fields, is_old ? 4 : 0); /* more versions */
    units->address_size = take_byte(&fields);
    units->length_size = take_byte(&fields);
    file->is_in_writing = file->version == 3 && (take_byte(&fields) & OPEN_FOR_WRITING);
    if (!is_width(units->address_size) || !is_width(units->length_size))
        return fail_structure(error, &superblock, address);
    int head = is_old ? 24 + 4 * file->version : 12;
    int tail = is_old ? units->length_size + units->address_size : CHECKSUM_BYTES;
    if (!h5_read(input, is_old ? &superblock : &checked_superblock, address,
                 head + 4 * units->address_size + tail, rest, error))
        return false;
    skip_fields(rest, head);
    return true;
}

static bool read_start(Hdf5 *file, Error *error) {
    Hdf5Units *units = &file->input.units;
    int64_t address = find_superblock(units->bytes);
    if (address == NONE)
        return fail_damaged(error, "it lacks the signature of HDF5");
    Fields fields;
    if (!read_superblock(file, address, &fields, error))
        return false;
    /* A user block that was put in front later has moved everything, whatever the base says. */
    units->base = address;
    int64_t stated_base = take_size(&fields, units->address_size);
    skip_fields(&fields, units->address_size); /* free space, or the extension */
    file->end = take_size(&fields, units->address_size) - stated_base + address;
    if (file->version < 2) {
        if (take_address(&fields, units) != NONE)
            return fail(error, "one of several files that HDF5's family or multi driver wrote; "
                               "join them with h5repack");
        skip_fields(&fields, units->length_size); /* the root's name */
    }
    file->root = h5_object_at(file, take_address(&fields, units));
    return true;
}

void hdf5_blame_cut(const Hdf5 *file, Error *error) {
    if (error->kind == ERROR_DAMAGED && is_cut(file))
        error_set_as(error, ERROR_DAMAGED, "cut short at %s of %s bytes",
                     number_grouped(file->input.units.bytes->size).text,
                     number_grouped(file->end).text);
}

static bool read_root(Hdf5 *file, Error *error) {
    if (file->input.units.bytes->is_remote)
        hdf5_scout(file);
    if (!h5_object_read(file, file->root, error))
        return false;
    return file->root->kind == HDF5_GROUP || fail_damaged(error, "its root is not a group");
}

Hdf5 *hdf5_open(Bytes *bytes, Arena *lasting, Error *error) {
    Hdf5 *file = mem_new(Hdf5);
    file->lasting = lasting;
    h5_input_init(&file->input, (Hdf5Units){.bytes = bytes});
    if (read_start(file, error) && read_root(file, error))
        return file;
    hdf5_blame_cut(file, error);
    hdf5_close(file);
    return NULL;
}

void hdf5_close(Hdf5 *file) {
    if (!file)
        return;
    h5_input_free(&file->input);
    vec_free(&file->objects);
    hash_index_free(&file->objects_by_address);
    map_free(&file->names);
    vec_free(&file->dtypes);
    map_free(&file->dtypes_by_name);
    map_free(&file->absences);
    global_heap_free(&file->strings);
    free(file);
}

Hdf5Object *hdf5_root(const Hdf5 *file) {
    return file->root;
}

void hdf5_report_faults(const Hdf5 *file, Model *model) {
    Bytes *bytes = file->input.units.bytes;
    if (is_cut(file))
        load_report_cut(model, bytes, file->end, file->cut_tensors);
    else if (file->cut_tensors)
        model_add_problem(model, "%s: its headers place %s past its end", bytes->name,
                          number_counted(file->cut_tensors, "tensor").text);
    if (file->damaged_tensors)
        model_add_problem(model, "%s: damaged headers leave %s without data", bytes->name,
                          number_counted(file->damaged_tensors, "tensor").text);
    if (file->input.bad_checksum != NONE)
        model_add_problem(model, "%s: the header at offset %s fails its checksum", bytes->name,
                          number_grouped(file->input.bad_checksum).text);
    if (file->is_in_writing)
        model_add_note(model, "%s: its writer has not closed it, so it may be incomplete",
                       bytes->name);
}
