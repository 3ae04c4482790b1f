#include "base/unicode.h"
#include "cli/command.h"
#include "cli/output.h"

int main(int argc, char **argv) {
    Request request;
    Error error;
    json_init();
    output_init();
    bool understood = request_parse(&request, argc, argv, &error);
    unicode_init(request_has(&request, "ascii"));
    Status status =
        understood && request.command->run ? request.command->run(&request, &error) : STATUS_ERROR;
    if (status != STATUS_ERROR && !output_finish(&error))
        status = STATUS_ERROR;
    if (status == STATUS_ERROR)
        output_message(error.text);
    request_free(&request);
    return (int)status;
}
