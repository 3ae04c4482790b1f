#include "report/doubts.h"

#include "base/number.h"

static const struct {
    const char *before, *noun, *after;
} phrases[DOUBT_KINDS] = {
    [DOUBT_UNDECODED] = {"* counts stored elements of ", "packed tensor", ""},
    [DOUBT_LEFT_OUT] = {"", "file", " left out"},
    [DOUBT_ASSUMED] = {"", "tensor", " by a guess"},
    [DOUBT_NOT_CHECKED] = {"", "tensor", " not checked"},
    [DOUBT_NOT_COMPARED] = {"values of ", "tensor", " not compared"},
    [DOUBT_OUTDATED] = {"", "tensor", " as last listed"},
    [DOUBT_NOT_TIED] = {"", "tensor", " not tied to the graph"},
    [DOUBT_PARTIAL] = {"", "graph", " incomplete"},
};

const char *doubted_count(Text *text, const char *digits, const Totals *totals) {
    if (totals->unshaped)
        text_add(text, "≥");
    text_add(text, digits);
    if (totals->undecoded)
        text_add(text, "*");
    return text_string(text);
}

void describe_count(Line *line, Style style, const Totals *totals) {
    if (totals->unshaped)
        line_add(line, STYLE_WARNING, "at least ");
    line_add(line, style, number_grouped(totals->elements).text);
    if (totals->undecoded)
        line_add(line, STYLE_WARNING, "*");
    line_add(line, style, totals->elements == 1 ? " param" : " params");
}

static void add_phrase(Line *line, DoubtKind kind, int64_t count, const char *separator) {
    if (!count)
        return;
    if (line->width)
        line_add(line, STYLE_DIM, separator);
    line_addf(line, STYLE_WARNING, "%s%s%s", phrases[kind].before,
              number_counted(count, phrases[kind].noun).text, phrases[kind].after);
}

void describe_doubts(Line *line, const Doubts *doubts, const Totals *totals,
                     const char *separator) {
    for (DoubtKind kind = 0; kind < DOUBT_KINDS; kind++) {
        bool of_totals = totals && kind == DOUBT_UNDECODED;
        add_phrase(line, kind, of_totals ? totals->undecoded : doubts_count(doubts, kind),
                   separator);
    }
}

void describe_doubts_of_verdict(Line *line, const Doubts *doubts) {
    if (doubts->counts[DOUBT_UNDECODED]) {
        line_add(line, STYLE_DIM, line->width ? "; " : "");
        line_addf(line, STYLE_WARNING, "%s taken as stored elements",
                  number_counted(doubts->counts[DOUBT_UNDECODED], "packed tensor").text);
    }
    describe_doubts(line, doubts, &(Totals){0}, "; ");
}

void describe_doubts_briefly(Line *line, const Doubts *doubts) {
    if (doubts->counts[DOUBT_UNDECODED])
        line_add(line, STYLE_WARNING, "* stored elements");
    describe_doubts(line, doubts, &(Totals){0}, ", ");
}
