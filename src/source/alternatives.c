#include "source/alternatives.h"

#include "base/text.h"
#include "source/names.h"

#include <fnmatch.h>

/* What marks a name as an alternative. The lowest is opened. */
typedef enum {
    MARK_NONE,
    MARK_FINAL,
    MARK_BEST,
    MARK_LAST,
    MARK_STEP,
    MARK_32_BITS,
    MARK_BF16,
    MARK_F16,
    MARK_8_BITS,
    MARK_FEW_BITS,
    MARK_EXPORT,
    MARK_SPARE,
    MARKS,
} Mark;

/* Each list here is of shell patterns for a word, with spaces between. */
#define SPARES \
    "ema emaonly nonema original orig old backup bak copy master tmp checkpoints snapshots imatrix"

static const char *const marked_by[MARKS] = {
    [MARK_FINAL] = "final merged",
    [MARK_BEST] = "best",
    [MARK_LAST] = "last latest",
    [MARK_32_BITS] = "fp32 f32 float32",
    [MARK_BF16] = "bf16 bfloat16",
    [MARK_F16] = "fp16 f16 float16 half",
    [MARK_8_BITS] = "fp8 int8 uint8 qint8 quint8 q8 q8f16 uint8f16 8bit quantized quant",
    [MARK_FEW_BITS] = "q4 q4f16 iq[1-6] tq[12] int4 bnb4 nf4 fp4 mxfp4 nvfp4 [2-6]bit awq gptq",
    [MARK_EXPORT] =
        "onnx tflite litert openvino coreml gguf mlx tensorrt metal o[1-4] optimized past",
    [MARK_SPARE] = SPARES,
};

#define STEPS "checkpoint ckpt chkpt step steps epoch ep iter iteration snapshot version"
#define FILLERS "model weights checkpoint ckpt global ud with pytorch torch safetensors hf"
#define METRICS "val valid eval train loss acc accuracy"
#define TYPE_ENDINGS "[01ksml] xl xs xxs nl k[lst] kss r[48] moe e4m3* e5m2 scaled avx* vnni arm64"

enum { REVISION_DIGITS = 40 };

typedef struct {
    Mark mark;
    const char *thing;  /* the name without its marks */
    const char *series; /* the same without the number at its end; NULL if there is none */
    int64_t number;
    bool is_padded; /* that number is written as 000012 */
    int64_t step;   /* of training, or NONE */
    int step_rank;  /* of the word that it came with */
} Reading;

static bool is_among(const char *word, const char *patterns) {
    for (const char *at = patterns; word && at && *at; at += strspn(at, " ")) {
        char pattern[16] = "";
        size_t length = strcspn(at, " ");
        if (*at == *word || *at == '[') {
            memcpy(pattern, at, MIN(length, sizeof pattern - 1));
            if (fnmatch(pattern, word, 0) == 0)
                return true;
        }
        at += length;
    }
    return false;
}

static bool matches(const char *word, const char *pattern) {
    return word && fnmatch(pattern, word, 0) == 0;
}

/* How many words a date and its time take, as in "2024-05-01_10-30" and "20240501". */
static int date_length(const char **words) {
    bool is_date = matches(words[0], "20[0-9][0-9][01][0-9][0-3][0-9]") ||
                   (matches(words[0], "20[0-9][0-9]") && matches(words[1], "[01][0-9]") &&
                    matches(words[2], "[0-3][0-9]"));
    int length = 0;
    while (is_date && words[length] && names_is_number(words[length]))
        length++;
    return length;
}

/* How many words a step takes, as in "step500", "checkpoint-500", "500-steps" and "50k". 0 for
 * none. */
static int step_length(Arena *arena, const char **words, bool is_first) {
    const char *word = words[0];
    if (strspn(word, "0123456789abcdef") == REVISION_DIGITS)
        return 1;
    int date = date_length(words);
    if (date)
        return date;
    if (text_is_digit(*word) && text_equal(word + strspn(word, "0123456789"), "k"))
        return is_among(words[1], "steps") ? 2 : 1;
    size_t letters = strcspn(word, "0123456789");
    if (letters && names_is_number(word + letters)) {
        const char *start = arena_substring(arena, word, letters);
        bool is_bare_version = is_first && text_equal(start, "v") && !words[1];
        return is_bare_version || is_among(start, STEPS) ? 1 : 0;
    }
    if (!words[1])
        return 0;
    if (is_among(word, STEPS) && names_is_number(words[1]))
        return 2;
    return names_is_number(word) && is_among(words[1], "steps epochs") ? 2 : 0;
}

/* The mark that the words start with, and how many of them it takes. */
static Mark read_mark(Arena *arena, const char **words, bool is_first, int *length) {
    *length = step_length(arena, words, is_first);
    if (*length)
        return MARK_STEP;
    Mark mark = MARK_NONE;
    for (Mark row = MARK_FINAL; row < MARKS; row++)
        if (is_among(words[0], marked_by[row]))
            mark = row;
    if (is_among(words[0], "q[1-6]") && is_among(words[1], "[01k]")) /* q2 alone may be a critic */
        mark = MARK_FEW_BITS;
    *length = 1;
    while ((mark == MARK_8_BITS || mark == MARK_FEW_BITS) && is_among(words[*length], TYPE_ENDINGS))
        ++*length;
    bool is_interleaved = mark == MARK_FEW_BITS && is_among(words[*length], "[48]") &&
                          is_among(words[*length + 1], "[48]"); /* as Q4_0_4_8 is */
    if (is_interleaved)
        *length += 2;
    return mark;
}

/* The words lie in a copy of the name, so the first tells where all are. */
Spelling alternatives_find_type(Arena *arena, const char *name) {
    const char **words = names_words(arena, name);
    Spelling type = {0};
    int length;
    for (int i = 0; words[i]; i += length) {
        Mark mark = read_mark(arena, words + i, false, &length);
        if (mark < MARK_32_BITS || mark > MARK_FEW_BITS)
            continue;
        const char *copy = words[0] - (strcasestr(name, words[0]) - name);
        const char *first = i && text_equal(words[i - 1], "ud") ? words[i - 1] : words[i];
        const char *last = words[i + length - 1];
        type = (Spelling){first - copy, last + strlen(last) - first};
    }
    return type;
}

/* Takes the number of the words that step_length found. In "epoch=3-step=1200" the step wins, and
 * a date, a revision or a version is none. */
static void read_step(Arena *arena, const char **words, int length, Reading *reading) {
    static const char *const ranked[] = {"epoch epochs ep", "checkpoint ckpt chkpt snapshot",
                                         "step steps iter iteration k"};
    const char *joined = arena_printf(arena, "%s%s", words[0], length == 2 ? words[1] : "");
    const char *digits = joined + strcspn(joined, "0123456789");
    size_t count = strspn(digits, "0123456789");
    const char *word =
        digits == joined ? digits + count : arena_substring(arena, joined, digits - joined);
    int64_t number;
    if (!text_to_int(arena_substring(arena, digits, count), &number))
        return;
    if (*word == 'k') {
        word = "k";
        number = capped_mul(number, 1000);
    }
    for (int rank = reading->step_rank + 1; rank <= COUNT_OF(ranked); rank++)
        if (is_among(word, ranked[rank - 1])) {
            reading->step = number;
            reading->step_rank = rank;
        }
}

static Reading read_name(Arena *arena, const char *name) {
    Reading reading = {.thing = "", .step = NONE};
    const char *copy_number = strstr(name, " ("); /* as a browser saves a second download */
    if (copy_number && text_is_digit(copy_number[2]) && text_ends(name, ")")) {
        name = arena_substring(arena, name, copy_number - name);
        reading.mark = MARK_SPARE;
    }
    const char **words = names_words(arena, name);
    for (int length = 0; *words; words += length) {
        Mark mark = read_mark(arena, words, !*reading.thing, &length);
        reading.mark = MAX(reading.mark, mark);
        if (mark == MARK_STEP)
            read_step(arena, words, length, &reading);
        if (mark || is_among(*words, FILLERS))
            continue;
        if (reading.mark && (strchr(name, '=') || is_among(*words, METRICS)))
            break; /* the rest is scores, as in epoch=3-val_loss=0.12 */
        bool ends_in_number = !words[1] && text_to_int(*words, &reading.number);
        reading.series = ends_in_number ? reading.thing : NULL;
        reading.is_padded = matches(*words, "0?????");
        reading.thing = arena_printf(arena, "%s/%s", reading.thing, *words);
    }
    return reading;
}

typedef struct {
    int count;
    int64_t highest;
    bool has_odd; /* a number that is no multiple of 100 */
} Series;

/* Ranks, layers and experts are numbered one by one, and steps are far apart. */
static bool counts_steps(const Series *series, const char *name) {
    int64_t least = series->count > 1 ? 10 : 100;
    bool is_sparse = series->highest >= least && series->highest > 2 * (int64_t)series->count;
    return is_sparse && (!*name || (series->count > 1 && !series->has_odd));
}

static void mark_as_step(Reading *reading, const char *thing) {
    if (reading->step == NONE && reading->series)
        reading->step = reading->number;
    reading->thing = thing;
    reading->mark = MAX(reading->mark, MARK_STEP);
}

/* Finds steps that are bare numbers, as in model_2000 and model_4000. */
static void mark_series(Arena *arena, Reading *readings, int count) {
    Series *all = arena_array(arena, Series, count);
    Map firsts = {0};
    for (int i = 0; i < count; i++) {
        if (!readings[i].series)
            continue;
        int *first = map_at(&firsts, readings[i].series);
        if (*first == NONE)
            *first = i;
        Series *series = &all[*first];
        series->count++;
        series->highest = MAX(series->highest, readings[i].number);
        if (readings[i].number % 100)
            series->has_odd = true;
    }
    for (Reading *reading = readings; reading < readings + count; reading++)
        if (reading->series &&
            counts_steps(&all[map_get(&firsts, reading->series)], reading->series))
            mark_as_step(reading, reading->series);
    map_free(&firsts);
}

/* Finds steps by what they led to: net_3 and 3_net beside net_best, and cat-000003 beside cat. */
static void mark_by_results(Reading *readings, int count) {
    Map results = {0};
    Map named = {0};
    for (int i = 0; i < count; i++) {
        if (readings[i].mark == MARK_BEST || readings[i].mark == MARK_LAST)
            *map_at(&results, readings[i].thing) = i;
        if (*readings[i].thing)
            *map_at(&named, readings[i].thing) = i;
    }
    for (Reading *reading = readings; reading < readings + count; reading++) {
        const char *series = reading->series;
        size_t number = strspn(reading->thing, "/0123456789"); /* with a slash on each side */
        if (series && (map_get(&results, series) != NONE ||
                       (reading->is_padded && map_get(&named, series) != NONE)))
            mark_as_step(reading, series);
        else if (number > 2 && map_get(&results, reading->thing + number - 1) != NONE)
            mark_as_step(reading, reading->thing + number - 1);
    }
    map_free(&results);
    map_free(&named);
}

/* Among equal marks, the later step. */
static bool is_better(const Sibling *siblings, const Reading *readings, int a, int b) {
    if (siblings[a].is_minor != siblings[b].is_minor)
        return siblings[b].is_minor;
    if (readings[a].mark != readings[b].mark)
        return readings[a].mark < readings[b].mark;
    return text_compare_naturally(siblings[a].name, siblings[b].name) > 0;
}

static void keep_one_of_each(Sibling *siblings, const Reading *readings, int count) {
    Map bests = {0};
    for (int i = 0; i < count; i++) {
        int *best = map_at(&bests, readings[i].thing);
        if (*best == NONE || is_better(siblings, readings, i, *best))
            *best = i;
    }
    for (int i = 0; i < count; i++)
        siblings[i].dropped = readings[i].mark && map_get(&bests, readings[i].thing) != i;
    map_free(&bests);
}

static void keep_whole_or_parts(Sibling *siblings, const Reading *readings, int count) {
    int whole = NONE;
    bool has_parts = false;
    for (int i = 0; i < count; i++) {
        if (siblings[i].dropped || siblings[i].is_minor)
            continue;
        if (readings[i].mark && !*readings[i].thing)
            whole = i;
        else
            has_parts = true;
    }
    /* A format's name does not say whose export it is, or that it is one. */
    if (has_parts && whole != NONE && readings[whole].mark == MARK_EXPORT)
        return;
    for (int i = 0; whole != NONE && i < count; i++)
        if (has_parts ? i == whole : i != whole)
            siblings[i].dropped = true;
}

static Reading *read_names(Arena *arena, const Sibling *siblings, int count) {
    Reading *readings = arena_array(arena, Reading, count);
    for (int i = 0; i < count; i++) {
        readings[i] = read_name(arena, siblings[i].name);
        if (siblings[i].is_step && readings[i].series)
            mark_as_step(&readings[i], readings[i].series);
    }
    mark_series(arena, readings, count);
    mark_by_results(readings, count);
    return readings;
}

void alternatives_find_steps(const Sibling *siblings, int count, int64_t *steps) {
    Arena scratch = {0};
    const Reading *readings = read_names(&scratch, siblings, count);
    const Reading *plainest = NULL;
    for (const Reading *reading = readings; reading < readings + count; reading++)
        if (reading->step != NONE &&
            (!plainest || reading->mark < plainest->mark ||
             (reading->mark == plainest->mark && reading->step_rank > plainest->step_rank)))
            plainest = reading;
    bool is_one_thing = true;
    for (int i = 0; i < count; i++) {
        bool is_like = plainest && readings[i].mark == plainest->mark &&
                       readings[i].step_rank == plainest->step_rank;
        steps[i] = is_like ? readings[i].step : NONE;
        if (steps[i] != NONE && !text_equal(readings[i].thing, plainest->thing))
            is_one_thing = false;
    }
    for (int i = 0; i < count && !is_one_thing; i++)
        steps[i] = NONE;
    arena_free(&scratch);
}

void alternatives_drop(Sibling *siblings, int count, bool are_folders) {
    if (count < 2)
        return;
    Arena scratch = {0};
    const Reading *readings = read_names(&scratch, siblings, count);
    keep_one_of_each(siblings, readings, count);
    if (are_folders)
        keep_whole_or_parts(siblings, readings, count);
    arena_free(&scratch);
}
