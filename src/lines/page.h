/* A short outline whose lines are all made beforehand: details, help, overviews. */
#pragma once

#include "lines/outline.h"

typedef struct {
    Line line;
    Target target;
} PageEntry;

/* Reports that have other nodes too may embed this, and use kinds from 1 for those. */
typedef struct {
    Outline outline;
    VEC(PageEntry) entries;
} Page;

Page *page_new(const Subject *subject);

/* Each returns a line to fill in, valid until the next is added. */
Line *page_add(Page *page);
Line *page_add_link(Page *page, Target target);
Line *page_add_field(Page *page, const char *label, int width); /* with a quiet label before it */
Line *page_begin(Page *page, bool open);                        /* until outline_end */
Line *page_begin_section(Page *page, const char *title, bool open); /* likewise */

/* Adds empty lines until it has `count`. */
void page_pad(Page *page, int count);

/* Adds text as lines of at most `width` columns, broken at spaces where it can be. */
void page_add_wrapped(Page *page, Style style, const char *text, int width);

/* How many bytes of `text` go on its first line when it is wrapped so. */
size_t wrapped_length(const char *text, int width);

/* For OutlineOps. */
void page_line(Outline *outline, int node, Line *line);
void page_done(Outline *outline);
