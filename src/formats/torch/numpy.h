/* NumPy's arrays and scalars, as they are pickled. */
#pragma once

#include "formats/format.h"
#include "formats/pickle/pickle.h"

/* An array that has its values as bytes. */
bool numpy_is_array(const Pickled *value);

/* The list of the items of an array of objects, or NULL. */
const Pickled *numpy_objects(const Pickled *value);

/* The bytes of an array's values. */
const Pickled *numpy_data(const Pickled *value);

/* `data` is the payload of numpy_data. */
bool numpy_read_array(Load *load, const Pickled *value, Bytes *data, Array *array, Error *error);

/* If the value is a scalar that we can decode, appends it and sets its kind. */
bool numpy_add_scalar(Text *text, MetaKind *kind, Load *load, const Pickle *pickle,
                      const Pickled *value);
