#include "io/archive_store.h"

#include "base/limits.h"
#include "base/number.h"
#include "io/tar.h"

enum { TOP = 0, MOST_LINKS = 40, LONGEST_PATH = 4096 };

typedef struct {
    const char *name;
    int parent, first, next; /* its folder, its first entry, and its next sibling */
    EntryKind kind;
    const char *link;    /* or NULL */
    bool link_is_hard;   /* it starts from the top, and not from the link's folder */
    int64_t place, size; /* the offset in a tar archive, or the number in a zip archive */
} Member;

typedef struct {
    Store store;
    Bytes *bytes;
    Zip *zip;
    VEC(Member) members;
    Map by_name; /* in the scope of their folder */
} Archive;

static bool is_name(const char *name, size_t length, const char *word) {
    return length == strlen(word) && memcmp(name, word, length) == 0;
}

static int add_entry(Archive *archive, int folder, const char *name, size_t length) {
    int known = map_find(&archive->by_name, folder, name, length);
    if (known != NONE || archive->members.count > LIMIT_TAR_MEMBERS)
        return known;
    int number = archive->members.count;
    name = arena_substring(archive->store.arena, name, length);
    vec_push(&archive->members,
             {name, folder, NONE, archive->members.items[folder].first, .kind = ENTRY_FOLDER});
    archive->members.items[folder].first = number;
    *map_entry(&archive->by_name, folder, name, length) = number;
    return number;
}

/* Makes the folders on its way too. A later member of the same path replaces an earlier one. */
static bool add_member(Archive *archive, const char *path, Member content, Error *error) {
    if (strlen(path) > LONGEST_PATH || (content.link && strlen(content.link) > LONGEST_PATH))
        return fail(error, "%s: a member's path is over the limit of %s bytes",
                    archive->bytes->name, number_grouped(LONGEST_PATH).text);
    int number = TOP;
    for (const char *at = path + strspn(path, "/\\"); *at; at += strspn(at, "/\\")) {
        size_t length = strcspn(at, archive->zip ? "/\\" : "/"); /* as Windows has written some */
        if (!is_name(at, length, ".") && !is_name(at, length, ".."))
            number = add_entry(archive, number, at, length);
        if (number == NONE)
            return fail(error, "%s: over the limit of %s members", archive->bytes->name,
                        number_grouped(LIMIT_TAR_MEMBERS).text);
        at += length;
    }
    if (number == TOP)
        return true;
    Member *member = &archive->members.items[number];
    content.name = member->name;
    content.parent = member->parent;
    content.first = member->first;
    content.next = member->next;
    *member = content;
    return true;
}

static int find_from(const Archive *archive, int number, const char *path, int *links_left);

/* What a member is, or leads to. NONE for a link that leaves the archive, or goes round. */
static int follow(const Archive *archive, int number, int *links_left) {
    const Member *member = number == NONE ? NULL : &archive->members.items[number];
    if (!member || !member->link)
        return number;
    if (--*links_left < 0 || *member->link == '/')
        return NONE;
    return find_from(archive, member->link_is_hard ? TOP : member->parent, member->link,
                     links_left);
}

static int find_from(const Archive *archive, int number, const char *path, int *links_left) {
    for (const char *at = path + strspn(path, "/"); *at && number != NONE; at += strspn(at, "/")) {
        size_t length = strcspn(at, "/");
        if (is_name(at, length, ".."))
            number = archive->members.items[number].parent;
        else if (!is_name(at, length, "."))
            number = follow(archive, map_find(&archive->by_name, number, at, length), links_left);
        at += length;
    }
    return number;
}

static int find(const Archive *archive, const char *path, Error *error) {
    const char *inside = path_below(path, archive->bytes->name);
    int number = inside ? find_from(archive, TOP, inside, &(int){MOST_LINKS}) : NONE;
    if (number == NONE)
        error_set_as(error, ERROR_MISSING, "%s: no such file in the archive", path);
    return number;
}

static FolderEntry entry_of(const Archive *archive, int number) {
    if (number == NONE)
        return (FolderEntry){.kind = ENTRY_BROKEN};
    const Member *member = &archive->members.items[number];
    return (FolderEntry){.kind = member->kind, .size = member->size, .identity = number + 1};
}

static Bytes *open_member(Store *store, const char *path, Error *error) {
    Archive *archive = (Archive *)store;
    int number = find(archive, path, error);
    if (number == NONE)
        return NULL;
    const Member *member = &archive->members.items[number];
    if (member->kind != ENTRY_FILE)
        return fail_null(error, "%s: not a regular file", path);
    if (archive->zip)
        return zip_member_open(archive->zip, member->place, error);
    return bytes_part(store->arena, archive->bytes, member->place, member->size);
}

static bool stat_member(Store *store, const char *path, FolderEntry *entry, Error *error) {
    int number = find((Archive *)store, path, error);
    *entry = entry_of((Archive *)store, number);
    return number != NONE;
}

static bool list_members(Store *store, const char *path, FolderEntries *entries, Error *error) {
    const Archive *archive = (Archive *)store;
    int folder = find(archive, path, error);
    if (folder == NONE)
        return false;
    const Member *members = archive->members.items;
    for (int number = members[folder].first; number != NONE; number = members[number].next) {
        FolderEntry entry = entry_of(archive, follow(archive, number, &(int){MOST_LINKS}));
        entry.name = members[number].name;
        vec_push(entries, entry);
    }
    return true;
}

static void expect_member(Store *store, const char *path, int64_t offset, int64_t size) {
    const Archive *archive = (Archive *)store;
    int number = find(archive, path, &(Error){0});
    if (number == NONE || archive->members.items[number].kind != ENTRY_FILE)
        return;
    const Member *member = &archive->members.items[number];
    if (offset < 0)
        offset = MAX(member->size + offset, 0);
    if (!archive->zip)
        bytes_expect(archive->bytes, member->place + offset, MIN(size, member->size - offset));
    else if (!offset)
        zip_member_expect(archive->zip, member->place, size);
}

static bool read_zip(Archive *archive, Error *error) {
    for (int64_t i = 0; i < zip_member_count(archive->zip); i++) {
        const char *name = zip_member_name(archive->zip, i);
        bool is_folder = text_ends(name, "/") || text_ends(name, "\\");
        Member member = {.kind = is_folder ? ENTRY_FOLDER : ENTRY_FILE,
                         .place = i,
                         .size = zip_member_size(archive->zip, i)};
        if (!add_member(archive, name, member, error))
            return false;
    }
    return true;
}

static bool add_tar_member(Archive *archive, const Tar *tar, Error *error) {
    Member member = {.kind = tar->kind == TAR_FOLDER ? ENTRY_FOLDER : ENTRY_OTHER};
    if (tar->kind == TAR_FILE)
        member = (Member){.kind = ENTRY_FILE,
                          .place = tar->offset,
                          .size = MIN(tar->size, archive->bytes->size - tar->offset)};
    if (tar->kind == TAR_LINK || tar->kind == TAR_HARD_LINK) {
        member.link = arena_string(archive->store.arena, text_string(&tar->link));
        member.link_is_hard = tar->kind == TAR_HARD_LINK;
    }
    return add_member(archive, text_string(&tar->name), member, error);
}

/* Some writers leave out the blocks that mark the end. */
static bool read_tar(Archive *archive, Error *error) {
    Tar tar = {.bytes = archive->bytes};
    bool ok = true;
    while (ok && tar.next != archive->bytes->size) {
        ok = tar_next(&tar, error);
        if (!ok || tar.kind == TAR_END)
            break;
        ok = add_tar_member(archive, &tar, error);
        if (ok && !bytes_holds(archive->bytes, tar.offset, tar.size))
            ok = fail_damaged(error, "%s: the archive is cut short, in %s", archive->bytes->name,
                              text_string(&tar.name));
    }
    tar_close(&tar);
    return ok;
}

static void forget(void *data) {
    Archive *archive = data;
    vec_free(&archive->members);
    map_free(&archive->by_name);
}

Store *archive_store_new(Arena *arena, Bytes *archive, Zip *zip, const Error **damage,
                         Error *error) {
    static const StoreOps ops = {
        .open = open_member, .stat = stat_member, .list = list_members, .expect = expect_member};
    Archive *own = arena_new(arena, Archive);
    store_init(&own->store, &ops, arena);
    arena_defer(arena, forget, own);
    own->bytes = archive;
    own->zip = zip;
    vec_push(&own->members, {"", NONE, NONE, NONE, .kind = ENTRY_FOLDER});
    if (zip ? read_zip(own, error) : read_tar(own, error))
        return &own->store;
    if (error->kind != ERROR_DAMAGED)
        return NULL;
    *damage = arena_copy(arena, error, 1, sizeof *error);
    return &own->store;
}

/* Each look takes a round trip, so only names with an extension get one. */
static bool may_be_remote_archive(const char *path) {
    size_t origin = path_origin_length(path);
    return origin && path[origin] && path_has_extension(path);
}

/* The file that `path` goes through as if it were a folder, or NULL. */
static Bytes *find_file_above(Store *store, const char *path) {
    while (strchr(path, '/') && !text_equal(path, "/")) {
        path = path_folder(store->arena, path);
        if (store->is_remote && !may_be_remote_archive(path))
            continue;
        FolderEntry entry;
        Error ignored;
        if (store_stat(store, path, &entry, &ignored))
            return entry.kind == ENTRY_FILE ? store_open(store, path, &ignored) : NULL;
    }
    return NULL;
}

Store *archive_store_above(Store *store, const char *path, const Error **damage, Error *error) {
    char head[TAR_BLOCK_BYTES] = "";
    Bytes *bytes = find_file_above(store, path);
    if (!bytes || !bytes_read(bytes, 0, head, MIN(bytes->size, TAR_BLOCK_BYTES), error))
        return NULL;
    Zip *zip = zip_has_magic(head) ? zip_archive_open(store->arena, bytes, error) : NULL;
    if (!zip && !tar_has_magic(head))
        return NULL;
    return archive_store_new(store->arena, bytes, zip, damage, error);
}
