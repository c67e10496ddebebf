// The tensor types, for the public API.
#include "quants/types.h"

#include <ggufkit/base.h>

gk_type gk_type_from_name(const char *name) {
    TensorType type = TYPE_F32;
    return name && type_from_name(name, &type) ? (gk_type)type : GK_NO_TYPE;
}

const char *gk_type_name(gk_type type) { return type >= 0 && type < TYPE_COUNT ? type_name((TensorType)type) : NULL; }

size_t gk_type_bytes(gk_type type, size_t count) {
    return gk_type_name(type) && type_fits((TensorType)type, count) ? type_bytes((TensorType)type, count) : 0;
}
