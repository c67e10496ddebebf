// Picks the kernels for an instruction set.
#include "engine/cache_rows.h"

DISPATCH_TABLE(CacheKernels, cache_kernels);

const CacheKernels *cache_kernels_for(Isa isa) { return cache_kernels[isa]; }
