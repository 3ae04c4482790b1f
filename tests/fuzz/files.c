/* The targets that open files. Lengths and checksums are worked out here, as a mutation would
 * hardly ever keep them right.
 *
 * Several files come in one input as "NAME\nCONTENT", with MEMBER_END between them. */
#include "model/vocabulary.h"
#include "report/run/story.h"
#include "source/run/saved.h"
#include "source/run/state.h"
#include "source/source.h"
#include "tests/fuzz/targets.h"

#include <ftw.h>
#include <unistd.h>
#include <zip.h>

#define MEMBER_END "\n--------\n"

enum { MOST_MEMBERS = 128 };

typedef struct {
    const char *name;
    Input content;
} Member;

static int read_members(Arena *arena, Input input, Member *members) {
    int count = 0;
    while (input.size && count < MOST_MEMBERS) {
        Input content = input_take(&input, MEMBER_END, strlen(MEMBER_END));
        Input name = input_take(&content, "\n", 1);
        members[count++] = (Member){arena_substring(arena, name.data, name.size), content};
    }
    return count;
}

/* If `measured`, the first NUL ends a safetensors header, whose length is put before it. */
static void write_file(const char *path, Input content, bool measured) {
    FILE *file = fopen(path, "wb");
    if (!file)
        return;
    if (measured && content.size && *content.data == '{') {
        Input header = input_take(&content, "", 1);
        fwrite(&(uint64_t){header.size}, sizeof(uint64_t), 1, file);
        fwrite(header.data, 1, header.size, file);
    }
    fwrite(content.data, 1, content.size, file);
    fclose(file);
}

static void open_and_use(const char *source, void (*use)(const Model *model)) {
    Error error = {0};
    Model *model = source_open(source, &(SourceOptions){0}, NULL, &error);
    require(model || strstr(error.text, source));
    if (model)
        use(model);
    model_release(model);
}

static void use_one_file(const char *folder, Input input, bool measured) {
    Arena arena = {0};
    const char *path = path_join(&arena, folder, "input");
    write_file(path, input, measured);
    open_and_use(path, use_model);
    unlink(path);
    arena_free(&arena);
}

void fuzz_file(const char *folder, Input input) {
    use_one_file(folder, input, false);
}

void fuzz_safetensors(const char *folder, Input input) {
    use_one_file(folder, input, true);
}

static void add_stored(zip_t *zip, const char *name, Input content) {
    zip_source_t *source = zip_source_buffer(zip, content.data, content.size, 0);
    zip_int64_t index = zip_file_add(zip, name, source, 0);
    if (index < 0)
        zip_source_free(source);
    else
        zip_set_file_compression(zip, index, ZIP_CM_STORE, 0);
}

/* The members as a zip archive, without the first `skipped` bytes of their names. */
static Input make_zip(Arena *arena, const Member *members, int count, size_t skipped) {
    zip_source_t *buffer = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *zip = zip_open_from_source(buffer, ZIP_TRUNCATE, NULL);
    zip_source_keep(buffer);
    for (int i = 0; i < count; i++)
        add_stored(zip, members[i].name + skipped, members[i].content);
    require(zip_close(zip) == 0);
    Input archive = {"", 0};
    zip_stat_t made;
    if (zip_source_stat(buffer, &made) == 0 && zip_source_open(buffer) == 0) {
        char *bytes = arena_alloc(arena, made.size, 1);
        require(zip_source_read(buffer, bytes, made.size) == (zip_int64_t)made.size);
        zip_source_close(buffer);
        archive = (Input){bytes, made.size};
    }
    zip_source_free(buffer);
    return archive;
}

void fuzz_zip(const char *folder, Input input) {
    Arena arena = {0};
    Member members[MOST_MEMBERS];
    int count = read_members(&arena, input, members);
    fuzz_file(folder, make_zip(&arena, members, count, 0));
    arena_free(&arena);
}

/* Turns each run of members named "FILE:NAME" into one, the zip archive FILE. Returns how many
 * are left. */
static int zip_runs(Arena *arena, Member *members, int count) {
    int kept = 0;
    for (int first = 0, end = 1; first < count; first = end++) {
        Member member = members[first];
        size_t length = strcspn(member.name, ":");
        if (member.name[length]) {
            while (end < count && strncmp(members[end].name, member.name, length + 1) == 0)
                end++;
            member.name = arena_substring(arena, member.name, length);
            member.content = make_zip(arena, members + first, end - first, length + 1);
        }
        members[kept++] = member;
    }
    return kept;
}

static void use_folder(const char *folder, Input input, void (*use)(const Model *model)) {
    Arena arena = {0};
    Member members[MOST_MEMBERS];
    int count = zip_runs(&arena, members, read_members(&arena, input, members));
    for (Member *member = members; member < members + count; member++) {
        member->name = path_join(&arena, folder, text_after_last(member->name, '/'));
        write_file(member->name, member->content, text_ends(member->name, ".safetensors"));
    }
    open_and_use(folder, use);
    for (int i = 0; i < count; i++)
        unlink(members[i].name);
    arena_free(&arena);
}

void fuzz_folder(const char *folder, Input input) {
    use_folder(folder, input, use_model);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static void use_steps(const Model *model) {
    Error error;
    Run run = {0};
    source_read_run(model, &run, &(RunCursor){0}, NULL, &error);
    run_free(&run);
    use_model(model);
    Model *states =
        state_is_offered(model) ? state_select(model, (char *[]){"*@*"}, 1, &error) : NULL;
    model_release(states);
}

/* Here the names of the members have their folders. */
void fuzz_tree(const char *folder, Input input) {
    enum { LONGEST_NAME = 300, DESCRIPTORS = 16 };
    Arena arena = {0};
    Member members[MOST_MEMBERS];
    int count = zip_runs(&arena, members, read_members(&arena, input, members));
    for (const Member *member = members; member < members + count; member++) {
        if (!path_stays_inside(member->name) || strlen(member->name) > LONGEST_NAME)
            continue;
        char *path = path_join(&arena, folder, member->name);
        for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
            *slash = '\0';
            mkdir(path, S_IRWXU);
            *slash = '/';
        }
        write_file(path, member->content, false);
    }
    open_and_use(folder, use_steps);
    require(nftw(folder, remove_entry, DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0);
    arena_free(&arena);
}

void fuzz_training(const char *folder, Input input) {
    use_folder(folder, input, use_health);
}

static void use_saved(const Model *model) {
    Error error;
    Run run = {0};
    source_read_run(model, &run, &(RunCursor){0}, NULL, &error);
    Chart chart = {.run = &run, .model = model, .width = 79};
    use_outline(&run_story_new(&chart, "run")->outline);
    run_free(&run);
    use_model(model);
    char *globs[] = {"*@*"};
    Model *selection = model_is_saved(model) ? saved_select(model, globs, 1, &error) : NULL;
    if (selection)
        use_model(selection);
    model_release(selection);
}

void fuzz_saved(const char *folder, Input input) {
    use_folder(folder, input, use_saved);
}

static void use_adapter(const Model *folder) {
    Arena arena = {0};
    SourceOptions options = {.adapter =
                                 path_join(&arena, folder->source, "adapter_model.safetensors")};
    open_and_use(options.adapter, use_model);
    Model *base = source_open(path_join(&arena, folder->source, "base.safetensors"), &options, NULL,
                              &(Error){0});
    if (base)
        use_model(base);
    model_release(base);
    arena_free(&arena);
}

void fuzz_adapter(const char *folder, Input input) {
    use_folder(folder, input, use_adapter);
}

/* Each label finds a token again. */
static void use_tokens(const Model *model) {
    enum { TRIED = 64 };
    Error error;
    const Vocabulary *vocabulary = vocabulary_of(model, model_whole(model), &error);
    for (int id = 0; vocabulary && id < TRIED; id++) {
        Text label = {0};
        if (vocabulary_add_label(&label, vocabulary, id))
            require(vocabulary_find_quoted(vocabulary, label.data, &error) != NONE);
        text_free(&label);
    }
    if (vocabulary)
        vocabulary_find(vocabulary, " Pariss", strlen(" Pariss"), &error);
    use_health(model);
}

void fuzz_tokenizer(const char *folder, Input input) {
    use_folder(folder, input, use_tokens);
}
