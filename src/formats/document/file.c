/* A model document as a file. */
#include "formats/document/file.h"

#include "model/document/document.h"

static bool recognise(const Load *load) {
    const char *start = load->head + strspn(load->head, "\xef\xbb\xbf \t\r\n");
    return *start == '{' && start[1 + strspn(start + 1, " \t\r\n")] == '"';
}

static bool load_file(Load *load, Error *error) {
    Arena scratch = {0};
    const cJSON *json = json_read(&scratch, load->bytes, 0, load->bytes->size, error);
    bool ok = json && document_read(load->model, json, error);
    arena_free(&scratch);
    return ok;
}

const Format format_document = {"model document", recognise, load_file};
