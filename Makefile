# make builds the tools into build/bin. The other targets are listed in README.md.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g1
PKG_CONFIG ?= pkg-config
PACKAGES := libcjson libpcre2-8 libxxhash zlib

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla \
	-Wno-missing-field-initializers
# Contraction is off because output bytes must not depend on the compiler or the processor.
REQUIRED_FLAGS := -std=gnu11 -fopenmp -ffp-contract=off -fno-math-errno -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-DGGUFKIT_VERSION='"$(VERSION)"' -Ilib -Itools
PACKAGE_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
COMPILE_FLAGS = $(REQUIRED_FLAGS) $(PACKAGE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -fopenmp $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^ $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm

# Keep in step with FOR_EACH_ISA in lib/simd/isa.h.
ISAS := portable $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl

objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
KERNEL_SOURCES := $(wildcard lib/*/*.kernel.c)
LIBRARY_OBJECTS := $(foreach isa,$(ISAS),$(KERNEL_SOURCES:%.kernel.c=$(BUILD)/obj/%.$(isa).o)) \
	$(call objects_of,$(filter-out $(KERNEL_SOURCES),$(wildcard lib/*/*.c)))
LIBRARY := $(BUILD)/libggufkit.a
TOOLS := $(filter-out common,$(notdir $(wildcard tools/*)))

.PHONY: all clean
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(TOOLS:%=$(BUILD)/bin/%)

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -MMD -MP -c $< -o $@

define KERNEL_RULE
$(BUILD)/obj/%.$(1).o: %.kernel.c
	@mkdir -p $$(@D)
	$$(CC) $$(COMPILE_FLAGS) -DSIMD_$(1) $(ISA_FLAGS_$(1)) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call KERNEL_RULE,$(isa))))

$(LIBRARY): $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/bin/%: $$(call objects_of,$$(wildcard tools/$$*/*.c tools/common/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
