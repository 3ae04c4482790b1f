#include "report/tensor/top.h"

#include "analysis/values/top.h"
#include "report/describe.h"
#include "report/tensor/labels.h"
#include "tensor/slice.h"

#include <math.h>

typedef struct {
    const Selection *selection, *whole;
    int64_t scores;  /* in each row; 0 unless they are logits */
    bool has_shares; /* no score of a row is left out, so its softmax is the model's */
    LineSink sink;
    JsonWriter *writer;
    int64_t rows; /* that were listed */
} Listing;

static Listing listing_of(const Selection *selection, const Selection *whole) {
    Listing listing = {.selection = selection, .whole = whole};
    const Array *array = selection->array;
    bool is_real = array->dtype && array->dtype->repr != REPR_C128;
    for (int axis = 0; is_real && selection->meanings && axis < array->rank; axis++) {
        int64_t all = selection->meanings->axes[axis].scores;
        if (all) {
            listing.scores = array->shape[axis];
            listing.has_shares = listing.scores == all;
        }
    }
    return listing;
}

static int64_t position_in_whole(const Listing *listing, const TopValue *value) {
    const Array *array = listing->selection->array;
    return array == listing->whole->array ? value->position
                                          : slice_position_in_base(array, value->position);
}

static bool add_label(Text *text, const Listing *listing, const TopValue *value) {
    return labels_add_all(text, listing->whole->meanings, listing->whole->array,
                          position_in_whole(listing, value));
}

enum { INDEX, VALUE, SHARE, LABEL, COLUMNS };

static void add_cell(Text *text, const Listing *listing, const TopValue *value, int column) {
    text_clear(text);
    if (column == INDEX)
        describe_position(text, listing->whole->array, position_in_whole(listing, value));
    else if (column == VALUE)
        repr_add_exact(text, listing->whole->array->dtype->repr, value->value, 0);
    else if (column == LABEL)
        add_label(text, listing, value);
    else if (listing->has_shares && isnan(value->share))
        text_add(text, "?");
    else if (listing->has_shares)
        text_addf(text, value->share >= 1e-4 ? "%.2f%%" : "%.1g%%", 100 * value->share);
}

/* A column that no row has anything in has no width. */
static void measure(const Listing *listing, const TopValue *values, int count,
                    const char *const *headings, int *widths) {
    Text text = {0};
    for (int column = 0; column < COLUMNS; column++) {
        for (int i = 0; i < count; i++) {
            add_cell(&text, listing, &values[i], column);
            widths[column] = MAX(widths[column], (int)text.length);
        }
        if (widths[column])
            widths[column] = MAX(widths[column], (int)strlen(headings[column]));
    }
    text_free(&text);
}

static void put_cell(Line *line, Style style, const char *text, int column, int width) {
    if (!width)
        return;
    line_space(line, column == INDEX ? 0 : 2);
    if (column == VALUE || column == SHARE) {
        line_add_right(line, style, text, line->width + width);
    } else {
        line_add(line, style, text);
        line_pad(line, column == INDEX ? width : 0);
    }
}

static bool list_lines(void *context, const TopValue *values, int count) {
    static const Style styles[COLUMNS] = {STYLE_SHAPE, STYLE_PLAIN, STYLE_BOLD, STYLE_TYPE};
    Listing *listing = context;
    const char *headings[COLUMNS] = {"Index", listing->scores ? "Logit" : "Value", "Probability",
                                     "Label"};
    int widths[COLUMNS] = {0};
    measure(listing, values, count, headings, widths);
    Line line = {0};
    Text text = {0};
    bool goes_on = !listing->rows++ || listing->sink.put(listing->sink.context, &line);
    for (int column = 0; column < COLUMNS; column++)
        put_cell(&line, STYLE_DIM, headings[column], column, widths[column]);
    goes_on = goes_on && listing->sink.put(listing->sink.context, &line);
    for (int i = 0; goes_on && i < count; i++) {
        for (int column = 0; column < COLUMNS; column++) {
            add_cell(&text, listing, &values[i], column);
            put_cell(&line, styles[column], text_string(&text), column, widths[column]);
        }
        line_trim(&line);
        goes_on = listing->sink.put(listing->sink.context, &line);
    }
    text_free(&text);
    line_free(&line);
    return goes_on;
}

bool top_to_lines(LineSink sink, const Selection *selection, const Selection *whole, int count,
                  Progress *progress, Error *error) {
    Listing listing = listing_of(selection, whole);
    listing.sink = sink;
    return top_find(&(Top){selection->array, count, listing.scores, list_lines, &listing}, progress,
                    error);
}

static bool list_json(void *context, const TopValue *values, int count) {
    const Listing *listing = context;
    const Array *whole = listing->whole->array;
    Text label = {0};
    for (const TopValue *value = values; value < values + count; value++) {
        cJSON *json = cJSON_CreateObject();
        json_add(json, "index", position_to_json(whole, position_in_whole(listing, value)));
        json_add(json, "value", repr_to_json(whole->dtype->repr, value->value, 0));
        if (listing->has_shares && !isnan(value->share))
            json_add_real(json, "probability", value->share);
        text_clear(&label);
        if (add_label(&label, listing, value))
            json_add_text(json, "label", text_string(&label));
        json_write(listing->writer, NULL, json);
    }
    text_free(&label);
    return true;
}

bool top_to_json(JsonWriter *writer, const Selection *selection, const Selection *whole, int count,
                 Progress *progress, Error *error) {
    Listing listing = listing_of(selection, whole);
    listing.writer = writer;
    json_write(writer, "ranked_by", json_new_text(listing.scores ? "logit" : "magnitude"));
    json_begin_array(writer, "top");
    bool ok = top_find(&(Top){selection->array, count, listing.scores, list_json, &listing},
                       progress, error);
    json_end(writer);
    return ok;
}
