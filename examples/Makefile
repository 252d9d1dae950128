# From MLIR to verified HLS C++. `make check` compiles the C++ with its testbench and runs it.
NESTFUSE ?= nestfuse
TARGET ?= vitis
KERNELS ?= smooth

.PHONY: all check
.DELETE_ON_ERROR:
.SECONDARY:

all: $(KERNELS:%=build/%.cpp)

build/%.mlir: %.mlir
	mkdir -p build
	$(NESTFUSE) opt $< --target $(TARGET) --verify -o $@

build/%.cpp: build/%.mlir
	$(NESTFUSE) emit $< --target $(TARGET) -o $@

build/%_test: build/%.cpp
	$(CXX) $< build/$*_tb.cpp -o $@

check: $(KERNELS:%=build/%_test)
	for test in $^; do $$test || exit 1; done
