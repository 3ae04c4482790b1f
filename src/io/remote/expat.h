/* expat, loaded when the first XML is read, so that other starts do not pay for it. */
#pragma once

#include "base/error.h"

#include <expat.h>

// clang-format off
#define EXPAT_FUNCTIONS(X) \
    X(Parse) X(ParserCreate) X(ParserFree) X(SetCharacterDataHandler) X(SetElementHandler) \
    X(SetStartDoctypeDeclHandler) X(SetUserData) X(StopParser)
// clang-format on

/* `expat.Parse` is XML_Parse, and so on, once expat_load has succeeded. */
#define EXPAT_POINTER(name) __typeof__(XML_##name) *(name);
extern struct Expat { EXPAT_FUNCTIONS(EXPAT_POINTER) } expat;

/* Any thread may call it, any number of times. */
bool expat_load(Error *error);
