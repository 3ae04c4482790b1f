#include "formats/shard_index.h"

#include "io/json_scan.h"

enum { HEAD_BYTES = 1024 };

bool shard_index_has_name(const char *path) {
    return strstr(text_after_last(path, '/'), ".index.") && text_ends(path, ".json");
}

static bool read_entries(JsonScan *scan, const ShardIndexReading *reading, Error *error) {
    Text tensor = {0};
    Text shard = {0};
    bool ok = true;
    for (int64_t i = 0; ok && json_scan_member(scan, i, &tensor); i++) {
        bool is_string = json_scan_string(scan, &shard);
        if (!scan->failed)
            ok = reading->visit(reading->context, &tensor, is_string ? shard.data : NULL, error);
    }
    text_free(&tensor);
    text_free(&shard);
    return ok;
}

static bool read_members(JsonScan *scan, ShardIndexReading *reading, Error *error) {
    Text key = {0};
    bool ok = true;
    for (int64_t i = 0; ok && json_scan_member(scan, i, &key); i++) {
        if (text_equal(key.data, "weight_map") && !reading->is_index && json_scan_object(scan)) {
            reading->is_index = true;
            ok = read_entries(scan, reading, error);
        } else if (text_equal(key.data, "metadata") && !reading->metadata) {
            reading->metadata = json_scan_tree(scan, reading->arena);
        } else {
            json_scan_skip(scan);
        }
    }
    text_free(&key);
    return ok;
}

bool shard_index_read(Bytes *bytes, ShardIndexReading *reading, Error *error) {
    char head[HEAD_BYTES + 1] = "";
    if (!bytes_read(bytes, 0, head, MIN(bytes->size, HEAD_BYTES), error))
        return false;
    bool named = shard_index_has_name(bytes->name);
    bool is_object = head[strspn(head, "\xef\xbb\xbf \t\r\n")] == '{';
    if (!is_object || !(named || strstr(head, "\"weight_map\"")))
        return true;
    JsonScan scan;
    json_scan_start(&scan, bytes, 0, bytes->size);
    if (json_scan_object(&scan) && !read_members(&scan, reading, error)) {
        json_scan_end(&scan, &(Error){0});
        return false;
    }
    if (!json_scan_end(&scan, error))
        return false;
    if (named && !reading->is_index)
        return fail_damaged(error, "%s: a shard index without a weight_map", bytes->name);
    return true;
}
