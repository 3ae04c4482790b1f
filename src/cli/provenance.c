#include "cli/provenance.h"

#include "cli/output.h"
#include "live/live.h"

static void tell(LiveStamp stamp, const char *note) {
    Text text = {0};
    live_stamp_describe(&text, stamp);
    if (note && text_starts(note, text_string(&text)))
        text_clear(&text); /* a capture's note starts with its step */
    if (note)
        text_addf(&text, "%s%s", text.length ? ": " : "", note);
    if (text.length)
        output_message(text.data);
    text_free(&text);
}

void tell_provenance(const Tensor *tensor) {
    tell(live_stamp(tensor), tensor_note(tensor));
}

void tell_steps(const Model *model) {
    tell(live_model_stamp(model), NULL);
}

bool has_doubts_of_its_own(const Model *model) {
    for (DoubtKind kind = 0; kind < DOUBT_KINDS; kind++)
        if (doubts_count(&model->doubts, kind))
            return true;
    return false;
}

void tell_doubts(const Model *model) {
    const Doubts *doubts = &model->doubts;
    if (!doubts->list.count)
        return;
    Text text = {0};
    text_add(&text, doubts->list.items[0].text);
    if (doubts->list.count > 1)
        text_addf(&text, " (and %d more: see tenscope info)", doubts->list.count - 1);
    output_message(text.data);
    text_free(&text);
}
