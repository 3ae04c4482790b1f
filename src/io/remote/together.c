#include "io/remote/together.h"

#include "base/progress.h"

#include <uv.h>

typedef struct {
    void (*work)(void *context, int number);
    void *context;
    int number;
    Progress *progress;
    uv_thread_t thread;
    bool started;
} Share;

static void do_share(void *data) {
    const Share *share = data;
    progress_adopt(share->progress);
    share->work(share->context, share->number);
}

void together(int count, void (*work)(void *context, int number), void *context) {
    Share *shares = mem_array(Share, count);
    for (int i = 0; i < count; i++) {
        shares[i] = (Share){work, context, i, .progress = progress_adopted()};
        if (i > 0)
            shares[i].started = uv_thread_create(&shares[i].thread, do_share, &shares[i]) == 0;
    }
    for (int i = 0; i < count; i++) {
        if (shares[i].started)
            uv_thread_join(&shares[i].thread);
        else
            work(context, i);
    }
    free(shares);
}
