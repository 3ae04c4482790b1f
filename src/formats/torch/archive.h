/* The layouts of torch.save: each holds a pickle, and the storages that its tensors view. */
#pragma once

#include "base/map.h"
#include "formats/torch/view.h"
#include "io/zip.h"
#include "model/model.h"

typedef enum { LAYOUT_PICKLE, LAYOUT_ZIP, LAYOUT_LEGACY, LAYOUT_TAR } Layout;

/* Start with the first four members. */
typedef struct {
    Arena *arena; /* for storages, which outlive the archive */
    Bytes *bytes;
    Zip *zip; /* set when `bytes` is a zip archive */
    Progress *progress;

    Layout layout;
    Pickle pickle;
    Arena scratch;       /* for the pickle */
    const char *records; /* the folder of a zip's storages */
    bool big_endian;
    int64_t expansion;  /* what repeating its values has added, in bytes; kept by the walk */
    int64_t needed;     /* the size that the file should have, if it is cut short */
    PickledVec imports; /* the globals of each of its other pickles that has some */
    Map storage_keys;
    VEC(Bytes *) storages;
    Map view_keys; /* the tar layout keeps tensors outside its pickle too */
    VEC(View) views;
} Archive;

/* Whether a file that starts with `head`, a Load's, is in a layout other than zip. */
bool archive_has_magic(const char *head);

/* The index of the member that is `name` within the archive's one top folder, or NONE. */
int64_t archive_find_in(const Zip *zip, const char *name);

/* Whether it is TorchScript's. Takes NULL. */
bool archive_is_scripted(const Zip *zip);

/* Reads the pickle. In a zip that is the member `record`.pkl, with its storages in `record`/.
 * Close the archive even if this fails. */
bool archive_open(Archive *archive, const char *record, Error *error);
void archive_close(Archive *archive);

/* Tells the model what loading the archive in Python would import. `file` is in Model.files. */
void archive_record_imports(const Archive *archive, Model *model, int file);

/* Only sets `zip`, if the file is one. */
bool archive_open_zip(Archive *archive, Error *error);

/* Hints the members that describe a remote archive's tensors, so that they come together. */
void archive_expect_documents(Zip *zip, const Bytes *bytes);

/* Whether the zip's `byteorder` member says "big". */
bool archive_is_big_endian(Zip *zip);

/* As much of the storage as the file has. */
Bytes *archive_storage(Archive *archive, const char *key, Error *error);

/* The tensor that a persistent id of the tar layout stands for, or NULL. */
const View *archive_view(const Archive *archive, const Pickled *persistent);

/* For the layouts. */

/* Reads the archive's own pickle, which starts at `at` in `source`. */
bool archive_read_pickle(Archive *archive, Bytes *source, int64_t at, Error *error);

/* Reads the pickle at `*at`, which moves past it. */
Pickled *archive_next_pickle(Archive *archive, int64_t *at, Error *error);

/* Records the storage at `*at`, which moves past it: a count of elements, then their bytes. */
bool archive_next_storage(Archive *archive, const StorageId *id, int64_t *at, Error *error);

bool archive_open_tar(Archive *archive, Error *error);
