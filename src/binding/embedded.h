/* Constants that the core hands back inside other data, and that a foreign ABI spells differently.
 */
#pragma once

#include "binding/convert.h"
#include "object/attribute.h"

/* The value of a predefined attribute. */
void attribute_out(int keyval, intptr_t *value, enum attribute_form form);
/* The integers of MPI_Type_get_contents. */
void contents_out(struct datatype *type, int *integers);
