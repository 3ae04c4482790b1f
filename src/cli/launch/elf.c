#include "cli/launch/elf.h"

#include "base/text.h"
#include "io/embedded.h"

#include <unistd.h>

#ifdef __ELF__

#include <link.h>

enum { MOST_SEGMENTS = 64, MOST_DYNAMIC = 512, NAME_BYTES = 256 };

typedef ElfW(Ehdr) Header;
typedef ElfW(Phdr) Segment;
typedef ElfW(Dyn) Dynamic;

typedef struct {
    int descriptor;
    Segment segments[MOST_SEGMENTS];
    int count;
} Executable;

/* How many whole items it got. */
static int read_items(int descriptor, void *items, size_t size, size_t most, uint64_t offset) {
    ssize_t got = offset <= INT64_MAX ? pread(descriptor, items, size * most, (off_t)offset) : 0;
    return got > 0 ? (int)((size_t)got / size) : 0;
}

static const Segment *find_segment(const Executable *file, unsigned type) {
    for (int i = 0; i < file->count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

static uint64_t offset_of_address(const Executable *file, uint64_t address) {
    for (const Segment *one = file->segments; one < file->segments + file->count; one++)
        if (one->p_type == PT_LOAD && address - one->p_vaddr < one->p_filesz)
            return one->p_offset + (address - one->p_vaddr);
    return 0;
}

static bool brings_ggml(const char *library) {
    static const char *const prefixes[] = {"libggml", "libllama", "libmtmd", "libwhisper"};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(text_after_last(library, '/'), prefixes[i]))
            return true;
    return false;
}

static bool needs_ggml(const Executable *file) {
    const Segment *segment = find_segment(file, PT_DYNAMIC);
    if (!segment)
        return false;
    Dynamic entries[MOST_DYNAMIC];
    int count =
        read_items(file->descriptor, entries, sizeof *entries,
                   MIN(segment->p_filesz / sizeof *entries, MOST_DYNAMIC), segment->p_offset);
    uint64_t names = 0;
    for (int i = 0; i < count; i++)
        if (entries[i].d_tag == DT_STRTAB)
            names = offset_of_address(file, entries[i].d_un.d_ptr);
    for (int i = 0; i < count; i++) {
        char name[NAME_BYTES] = "";
        if (entries[i].d_tag == DT_NEEDED)
            read_items(file->descriptor, name, 1, sizeof name - 1, names + entries[i].d_un.d_val);
        if (brings_ggml(name))
            return true;
    }
    return false;
}

static ProgramKind kind_of_executable(int descriptor, const Header *header) {
    Header own;
    memcpy(&own, embedded_ggml_agent->bytes, sizeof own);
    if (header->e_ident[EI_CLASS] != own.e_ident[EI_CLASS] || header->e_machine != own.e_machine)
        return PROGRAM_FOREIGN;
    Executable file = {.descriptor = descriptor};
    file.count = read_items(descriptor, file.segments, sizeof(Segment),
                            MIN(header->e_phnum, MOST_SEGMENTS), header->e_phoff);
    if (!file.count || file.count < header->e_phnum)
        return PROGRAM_OTHER;
    if (!find_segment(&file, PT_INTERP))
        return PROGRAM_STATIC;
    return needs_ggml(&file) ? PROGRAM_GGML : PROGRAM_OTHER;
}

ProgramKind elf_kind(int descriptor) {
    Header header;
    bool is_elf = read_items(descriptor, &header, sizeof header, 1, 0) &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    return is_elf ? kind_of_executable(descriptor, &header) : PROGRAM_OTHER;
}

#else

ProgramKind elf_kind(int descriptor) {
    (void)descriptor;
    return PROGRAM_OTHER;
}

#endif
