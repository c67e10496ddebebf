# make builds the tools into build/bin. The other targets are listed in README.md.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g1
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
PACKAGES := libcjson libcrypto libpcre2-8 libutf8proc libxxhash yaml-0.1 zlib

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla \
	-Wno-missing-field-initializers -Wno-unused-parameter
# Contraction is off because output bytes must not depend on the compiler or the processor.
REQUIRED_FLAGS := -std=gnu11 -fopenmp -fPIC -fvisibility=hidden -ffp-contract=off -fno-math-errno -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-DGGUFKIT_VERSION='"$(VERSION)"' -Iinclude -Ilib -Itools -I$(BUILD)/generated
PACKAGE_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
COMPILE_FLAGS = $(REQUIRED_FLAGS) $(PACKAGE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -fopenmp $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^ $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm

# Keep in step with FOR_EACH_ISA in lib/simd/isa.h.
ISAS_x86_64 := avx2 avx512
ISAS_aarch64 := neon
ISAS := portable $(ISAS_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null))))
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl

objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
KERNEL_SOURCES := $(wildcard lib/*/*.kernel.c)
LIBRARY_OBJECTS := $(foreach isa,$(ISAS),$(KERNEL_SOURCES:%.kernel.c=$(BUILD)/obj/%.$(isa).o)) \
	$(call objects_of,$(filter-out $(KERNEL_SOURCES),$(wildcard lib/*/*.c)))
# The tools and tests link the internal archive. The two libraries export only what include/ggufkit declares.
LIBRARY := $(BUILD)/internal.a
STATIC_LIBRARY := $(BUILD)/libggufkit.a
SONAME := libggufkit.so.0
SHARED_LIBRARY := $(BUILD)/$(SONAME)
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
CODEBOOKS := $(patsubst lib/quants/%.txt,$(BUILD)/generated/%.h,$(wildcard lib/quants/codebooks/*.txt))
ARCHITECTURES := $(sort $(wildcard architectures/*.json architectures/parts/*.json))
EMBEDDED := $(BUILD)/generated/architectures/embedded.h
TOOLS := $(filter-out common,$(notdir $(wildcard tools/*)))

TOOL_OBJECTS := $(call objects_of,$(wildcard tools/common/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
SAMPLE_MODEL := $(BUILD)/tests/support/sample-model
SEEDED_WEIGHTS := $(BUILD)/tests/support/seeded-weights
CHECKERS := $(BUILD)/tests/support/stepped-logits $(BUILD)/tests/support/round-trip
BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))
C_FILES := $(wildcard include/*/*.h examples/*.c lib/*/*.[ch] tools/*/*.[ch] tests/*/*.[ch] bench/*.[ch])
SHELL_FILES := .ci/run $(wildcard scripts/*.sh examples/*.sh tests/*/*.sh tests/*/*.bats tests/cli/*.bash)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ggufkit
PYTHON_BIN := $(CACHE)/venv/bin
LLAMA_CPP ?= $(CACHE)/llama.cpp
# The builds of llama.cpp that the benchmarks run models with. One built for the processor is the fair peer.
PEERS ?= $(LLAMA_CPP)
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all clean demo test test-programs check check-unit interop fuzz bench bench-encoders bench-quality lint tidy format python-tools
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(TOOLS:%=$(BUILD)/bin/%) $(STATIC_LIBRARY) $(SHARED_LIBRARY)

include install.mk

clean:
	rm -rf $(BUILD)

demo:
	@scripts/install-packages.sh build
	@$(MAKE) --no-print-directory -s $(JOBS) all $(SAMPLE_MODEL)
	@scripts/demo.sh $(BUILD)

test:
	@scripts/install-packages.sh build test
	@$(MAKE) --no-print-directory -s $(JOBS) test-programs
	@$(MAKE) --no-print-directory check

test-programs: all $(EXAMPLES) $(UNIT_TESTS) $(SAMPLE_MODEL) $(SEEDED_WEIGHTS) $(CHECKERS) $(BUILD)/tests/support/faults.so

# RUN can name an emulator.
check-unit: $(UNIT_TESTS)
	@set -e; for program in $(UNIT_TESTS); do $(RUN) $$program; done

check: test-programs check-unit
	BUILD=$(abspath $(BUILD)) OMP_WAIT_POLICY=passive bats --jobs $(shell nproc) --no-parallelize-within-files tests/cli

interop: all $(SAMPLE_MODEL) $(SEEDED_WEIGHTS) $(LLAMA_CPP) python-tools
	BUILD=$(abspath $(BUILD)) LLAMA_CPP=$(abspath $(LLAMA_CPP)) $(PYTHON_BIN)/pytest -q tests/interop

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
fuzz: all $(SAMPLE_MODEL) $(SEEDED_WEIGHTS)
	@scripts/install-packages.sh fuzz test
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(BUILD)/fuzz CC=clang CPPFLAGS=-DSIMD_NO_UNROLL \
		CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(FUZZ_TARGETS:%=$(BUILD)/fuzz/tests/fuzz/%)
	tests/fuzz/run.sh $(BUILD) $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: all $(BENCHMARKS) $(SAMPLE_MODEL) $(LLAMA_CPP) python-tools
	@scripts/install-packages.sh texts
	$(BUILD)/bench/kernels $(LLAMA_CPP)/lib/libggml-base.so $(LIBGGML)
	$(BUILD)/bench/gemm
	python3 bench/tools.py --build $(BUILD) --llama-cpp $(LLAMA_CPP) $(BENCH_FLAGS) $(CACHE)/bench
	python3 bench/corners.py --build $(BUILD) --llama-cpp $(LLAMA_CPP) --native $(firstword $(PEERS)) $(CACHE)/bench
	python3 bench/running.py $(CACHE)/bench --build $(BUILD) --peers $(PEERS) --only '^[^c]'
	$(if $(MODEL),python3 bench/running.py $(CACHE)/bench --build $(BUILD) --peers $(PEERS) --model "$$MODEL")
	BUILD=$(BUILD) LLAMA_CPP=$(firstword $(PEERS)) PYTHONPATH=tests/interop $(PYTHON_BIN)/python bench/architectures.py $(CACHE)/bench

bench-encoders: all $(LLAMA_CPP)
	@scripts/install-packages.sh texts
	python3 bench/quality.py --quantize $(BUILD)/bin/quantize --llama-cpp $(LLAMA_CPP) "$$MODEL"

bench-quality: all $(LLAMA_CPP)
	@scripts/install-packages.sh texts
	python3 bench/calibration.py --quantize $(BUILD)/bin/quantize --llama-cpp $(LLAMA_CPP) $(BENCH_FLAGS) $(MODEL)

$(CACHE)/llama.cpp:
	@command -v micromamba >/dev/null || { echo "install micromamba, or set LLAMA_CPP to llama.cpp build 9222"; exit 1; }
	micromamba create -q -y -p $@ -c conda-forge 'llama.cpp=9222=cpu*'

python-tools:
	@test -x $(PYTHON_BIN)/pip || python3 -m venv $(CACHE)/venv
	@$(PYTHON_BIN)/pip install -q -r tests/requirements.txt

lint: tidy python-tools
	clang-format --dry-run --Werror $(C_FILES)
	scripts/check-layers.sh
	shellcheck -x $(SHELL_FILES)
	$(PYTHON_BIN)/ruff check .
	$(PYTHON_BIN)/ruff format --check .
	$(PYTHON_BIN)/mypy bench

tidy: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%.ok: % $(filter %.h,$(C_FILES)) .clang-tidy | $(CODEBOOKS) $(EMBEDDED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(COMPILE_FLAGS) 2>/dev/null
	@touch $@

format: python-tools
	clang-format -i $(C_FILES)
	$(PYTHON_BIN)/ruff format .

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/codebooks/%.h: lib/quants/codebooks/%.txt lib/quants/codebooks/compile.awk
	@mkdir -p $(@D)
	awk -v name=$* -f lib/quants/codebooks/compile.awk $< >$@

# The folders are prerequisites too, so that a file which is removed leaves the build.
$(EMBEDDED): $(ARCHITECTURES) architectures architectures/parts lib/architecture/embed.awk
	@mkdir -p $(@D)
	awk -f lib/architecture/embed.awk $(ARCHITECTURES) >$@

$(BUILD)/obj/lib/architecture/inherit.o: $(EMBEDDED)

define KERNEL_RULE
$(BUILD)/obj/%.$(1).o: %.kernel.c | $(CODEBOOKS)
	@mkdir -p $$(@D)
	$$(CC) $$(COMPILE_FLAGS) -DSIMD_$(1) $(ISA_FLAGS_$(1)) $$(ISA_FLAGS) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call KERNEL_RULE,$(isa))))

# gcc's first scheduling pass, which only ARM runs by default, takes eight minutes on this file.
$(BUILD)/obj/lib/quants/feedback.neon.o: ISA_FLAGS += $(if $(findstring clang,$(shell $(CC) --version)),,-fno-schedule-insns)

$(LIBRARY): $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/obj/public.o: $(LIBRARY_OBJECTS)
	$(LD) -r -d -o $@ $^
	$(OBJCOPY) --wildcard --keep-global-symbol='gk_*' $@

$(STATIC_LIBRARY): $(BUILD)/obj/public.o
	rm -f $@
	$(AR) rcs $@ $^

$(SHARED_LIBRARY): $(BUILD)/obj/public.o
	$(LINK) -shared -Wl,-soname,$(SONAME)

$(BUILD)/bin/%: $$(call objects_of,$$(wildcard tools/$$*/*.c)) $(TOOL_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK)

$(UNIT_TESTS): PACKAGES += cmocka
$(UNIT_TESTS) $(SAMPLE_MODEL) $(SEEDED_WEIGHTS) $(CHECKERS) $(EXAMPLES) $(BENCHMARKS): $(BUILD)/%: $(BUILD)/obj/%.o $(TOOL_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -ldl

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer

$(BUILD)/tests/support/faults.so: tests/support/faults.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) -shared -fPIC $< -o $@ -ldl

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
