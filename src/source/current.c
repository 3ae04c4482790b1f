/* A folder of checkpoints, with a file that names the current one, as DeepSpeed's `latest` does. */
#include "source/opening.h"

enum { LONGEST_POINTER = 255 };

const char *find_current_folder(const Opening *opening, const char *folder, FolderListing listing) {
    const char *pointer = formats_pointer_file(listing);
    if (!pointer)
        return NULL;
    Error ignored;
    char word[LONGEST_POINTER + 1] = "";
    Bytes *bytes = store_open(opening->store, opening_join(opening, folder, pointer), &ignored);
    if (!bytes || bytes->size > LONGEST_POINTER ||
        !bytes_read(bytes, 0, word, bytes->size, &ignored))
        return NULL;
    word[strcspn(word, "\r\n")] = '\0';
    for (size_t length = strlen(word); length && word[length - 1] == ' '; length--)
        word[length - 1] = '\0';
    if (!*word || !path_stays_inside(word) || text_equal(word, "."))
        return NULL;
    Arena *arena = &opening->model->arena;
    return formats_pointed_folder(arena, pointer, arena_string(arena, word));
}

void set_state_aside(const Opening *opening, const char *folder) {
    FolderListing listing;
    store_list(opening->store, folder, &listing, &(Error){0});
    for (int i = 0; i < listing.count; i++)
        if (names_training_state(listing.items[i].name))
            vec_push(&opening->model->spares,
                     {opening_join(opening, folder, listing.items[i].name), SPARE_TRAINING_STATE});
}
