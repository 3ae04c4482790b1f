/* What a server, a link or the disk's cache can say. None of these touches the network. */
#include "io/remote/headers.h"
#include "io/remote/hub/address.h"
#include "io/remote/hub/tree.h"
#include "io/remote/s3/ini.h"
#include "io/remote/s3/listing.h"
#include "io/remote/s3/xml.h"
#include "io/remote/url.h"
#include "tests/fuzz/targets.h"

static void use_keys(Arena *arena, const S3Keys *keys, const char *prefix) {
    HostEntries found = {0};
    s3_keys_add_folder(keys, arena, prefix, &found);
    for (int i = 0; i < found.count; i++) {
        const HostEntry *each = &found.items[i];
        const char *name = each->entry.name;
        require(path_stays_inside(name) && !strchr(name, '/') && each->entry.size >= 0);
        require(!each->version || !strpbrk(each->version, "\r\n"));
        if (each->entry.kind == ENTRY_FILE)
            require(s3_keys_find(keys, arena_printf(arena, "%s%s", prefix, name)));
        else
            require(s3_keys_have_prefix(keys, arena_printf(arena, "%s%s", prefix, name)));
    }
    vec_free(&found);
}

/* A page of a listing, an error, or a file of settings. */
void fuzz_s3(const char *folder, Input input) {
    (void)folder;
    Arena arena = {0};
    Error error;
    S3Keys keys = {0};
    const char *next;
    if (s3_read_page(&arena, input.data, input.size, &keys.keys, &next, &error)) {
        s3_keys_sort(&keys);
        use_keys(&arena, &keys, "");
        use_keys(&arena, &keys, "run/");
    }
    vec_free(&keys.keys);
    S3Fault fault = s3_read_fault(&arena, input.data, input.size);
    require(!fault.region || !strpbrk(fault.region, "./:@ \r\n"));
    Ini ini;
    if (ini_parse(&arena, arena_substring(&arena, input.data, input.size), &ini, &error))
        for (int i = 0; i < ini.count; i++)
            require(ini_has_section(ini, ini.items[i].section) &&
                    !strchr(ini.items[i].value, '\n'));
    arena_free(&arena);
}

/* Each line is a page of a listing, or the files of a repository's description. */
void fuzz_hub(const char *folder, Input input) {
    (void)folder;
    Arena arena = {0};
    Error error;
    HubTree tree;
    hub_tree_init(&tree);
    for (bool ok = true; ok && input.size;) {
        const char *line = input_line(&arena, &input);
        const cJSON *json = json_parse(&arena, line, strlen(line), &error);
        const cJSON *siblings = json_get(json, "siblings");
        ok = siblings ? hub_tree_add_siblings(&tree, siblings, &error)
                      : hub_tree_add_page(&tree, json, &error);
    }
    hub_tree_set_listed(&tree, "unet", true, &error);
    for (int i = 1; i < tree.nodes.count; i++) {
        const HubNode *node = tree.nodes.items[i];
        require(path_stays_inside(node->name) && !strchr(node->name, '/'));
        require(node->is_folder || (node->size >= 0 && !node->first));
        require(!node->hash || !strpbrk(node->hash, "./"));
    }
    hub_tree_free(&tree);
    arena_free(&arena);
}

static void use_url(Arena *arena, const char *text) {
    require(text_equal(url_unescape(arena, url_escape(arena, text, "/")), text));
    const char *shown = url_without_secrets(arena, text);
    Url url, again;
    if (!url_parse(arena, text, &url))
        return;
    require(!strpbrk(url.to_send, " \r\n#") && url_same_origin(text, url.to_send));
    require(url_parse(arena, shown, &again) && !again.user && !strpbrk(shown, "?#"));
    require(text_equal(url.origin, again.origin));
    Host *host = web_host_new(text, &(Error){0});
    if (host) {
        require(url_same_origin(host->root, text));
        host->ops->free(host);
    }
}

static void use_address(Arena *arena, const char *text) {
    HubAddress address, again;
    Error error;
    bool is_of_hub = text_starts(text, HUB_SCHEME) || hub_claims(text);
    if (!is_of_hub || !hub_address_parse(arena, text, &address, &error))
        return;
    require(!*address.path || path_stays_inside(address.path));
    require(hub_address_parse(arena, hub_address_write(arena, address), &again, &error));
    require(text_equal(address.kind, again.kind) && text_equal(address.name, again.name));
    require(text_equal(address.path, again.path));
    require(text_equal(address.revision ? address.revision : "main",
                       again.revision ? again.revision : "main"));
}

/* A source, and on the next line where it redirects to. */
void fuzz_url(const char *folder, Input input) {
    (void)folder;
    Arena arena = {0};
    const char *source = input_line(&arena, &input);
    use_url(&arena, source);
    use_address(&arena, source);
    const char *target = url_resolve(&arena, source, input_line(&arena, &input));
    if (target)
        use_url(&arena, target);
    arena_free(&arena);
}

/* The ranges of a file of kept headers, which the target gives its key and its seal. */
void fuzz_headers(const char *folder, Input input) {
    (void)folder;
    Arena arena = {0};
    Text key = {0}, file = {0};
    text_add(&key, "key");
    text_repeat(&file, '\0', sizeof(uint64_t));
    text_append(&file, key.data, key.length + 1);
    text_append(&file, input.data, input.size);
    uint64_t seal = headers_seal(file.data + sizeof seal, file.length - sizeof seal);
    memcpy(file.data, &seal, sizeof seal);
    Bytes *bytes = bytes_in_memory(&arena, "kept", file.data, (int64_t)file.length);
    const KeptHeaders *kept = headers_load(&arena, bytes, &key);
    require(kept || input.size);
    for (int i = 0; kept && i < kept->count; i++) {
        HeaderRange range = kept->ranges[i];
        char *read = arena_alloc(&arena, range.size, 1);
        require(headers_read(kept, range.offset, range.size, read));
        require(memcmp(read, file.data + range.at, range.size) == 0);
        require(!headers_hold(kept, range.offset, range.size + 1));
    }
    file.data[file.length / 2] ^= 1;
    require(!headers_load(&arena, bytes, &key));
    text_free(&key);
    text_free(&file);
    arena_free(&arena);
}
