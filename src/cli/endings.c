#include "cli/endings.h"

#include "base/memory.h"

#include <signal.h>

static void set_handler(void (*handler)(int)) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction before;
        sigaction(endings[i], NULL, &before);
        if (before.sa_handler != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = handler}, NULL);
    }
}

void endings_catch(void (*handler)(int)) {
    set_handler(handler);
}

void endings_release(void) {
    set_handler(SIG_DFL);
}
