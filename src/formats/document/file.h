#pragma once

#include "formats/format.h"

extern const Format format_document;
