/* A map's figures and names as text, and the whole map as JSON. */
#pragma once

#include "analysis/map/scores.h"
#include "base/number.h"
#include "lines/line.h"

/* The characters that a figure of this metric can use. */
typedef struct {
    int most, usual, fewest;
} MapDigits;

MapDigits map_digits(const MapScores *scores);

/* A value in at most `width` characters. Fractions are in percent, without the sign. */
Digits map_number(Metric metric, double value, int width);

/* The same for a cell, which may have a type's name or no figure. */
Digits map_figure(const MapScores *scores, int cell, int width);

/* One character for a cell's shade, where there is no colour or no room. */
const char *map_glyph(const MapScore *score);

/* The nearest that text can come to its shade. */
Style map_style(const MapScore *score);

/* "error, in %" */
const char *map_metric_title(Metric metric);

/* Appends what the other commands take as a TENSOR, and returns the whole text. */
const char *map_add_cell_name(Text *text, const ModelMap *map, int cell);

/* Its name, figure and types, and what there is to know about the figure. */
void map_describe_cell(Line *line, const MapScores *scores, int cell, int width);

/* The heading of the list of the worst, and one of its entries in `width` columns. */
const char *map_worst_title(Metric metric);
void map_add_worst(Line *line, const MapScores *scores, int cell, int width);

/* Adds facts on what has no figure or no cell. */
void map_describe_gaps(Line *line, const MapScores *scores);

/* Adds a fact on the recipe with its losses, as "median q4_k 7.4, q6_k 1.8", if types changed. */
void map_describe_losses(Line *line, const MapScores *scores);

void map_to_json(JsonWriter *writer, const MapScores *scores);
