/* Included with T set to a type that kernels compute in, ORDERED to the one in which its values
 * compare, OWN_TYPE to its element_type, and FLOATING to whether it is a float. */

typedef T NAME(vector) __attribute__((vector_size(VECTOR_BYTES)));
typedef ORDERED NAME(ordered) __attribute__((vector_size(VECTOR_BYTES)));
#define VECTOR NAME(vector)
#define LANES ((int)(VECTOR_BYTES / sizeof(T)))

#include "staging.inc"

#include "elementwise.inc"
#include "products.inc"
#include "reductions.inc"

#include "pooling.inc"
#include "rows.inc"

#undef T
#undef ORDERED
#undef OWN_TYPE
#undef FLOATING
