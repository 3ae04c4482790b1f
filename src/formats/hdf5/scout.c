/* Each structure of an HDF5 file says where the next ones are, so a walk of a remote file would
 * take a round trip for each. The scout goes down all branches at once instead, in waves: it tries
 * every object that it knows of, and where bytes are lacking it asks for them and moves on. The
 * next wave finds them fetched. What it has read stays with the objects. */
#include "formats/hdf5/file.h"

enum { MOST_WAVES = 256 };

/* Objects that it leads to join the file's list. */
static void try_object(Hdf5 *file, Hdf5Object *object) {
    Error ignored;
    Hdf5Links links;
    if (!h5_object_read(file, object, &ignored))
        return;
    if (!object->is_listed && hdf5_list(file, object, &links, &ignored))
        for (int i = 0; i < links.count; i++)
            if (!links.items[i].target)
                h5_object_at(file, links.items[i].address);
    bool has_missed = file->input.has_missed;
    file->input.has_missed = false;
    hdf5_attributes(file, object, &ignored);
    file->input.has_missed |= has_missed;
}

void hdf5_scout(Hdf5 *file) {
    Hdf5Input *input = &file->input;
    IntVec waiting = {0};
    int known = 0;
    do {
        input->wave++;
        int kept = 0;
        for (int i = 0; i < waiting.count && input->budget; i++) {
            try_object(file, file->objects.items[waiting.items[i]]);
            if (input->has_missed)
                waiting.items[kept++] = waiting.items[i];
            input->has_missed = false;
        }
        waiting.count = kept;
        for (; known < file->objects.count && input->budget; known++) {
            try_object(file, file->objects.items[known]);
            if (input->has_missed)
                vec_push(&waiting, known);
            input->has_missed = false;
        }
    } while (waiting.count && input->wave < MOST_WAVES);
    vec_free(&waiting);
    input->wave = 0;
    file->listed_items = 0;
    h5_renew(input);
}
