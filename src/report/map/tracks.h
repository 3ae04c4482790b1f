/* The columns of a sheet. A *track* is a tile's place, the same on every line of its section. */
#pragma once

#include "report/map/sheet.h"

/* Replaces `tracks` by those of the section, and returns where the last one ends. */
int tracks_lay(const Sheet *sheet, const MapSection *section, Tiles *tracks);
