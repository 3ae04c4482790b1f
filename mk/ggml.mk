# The agent that `tenscope run` preloads into llama.cpp. It takes neither CFLAGS' sanitizers nor
# LDFLAGS, since it runs in a program that has no such runtime, and it links with libc alone.
GGML_SOURCES := $(sort $(wildcard src/agent/ggml/*.c)) src/base/error.c
GGML_OBJECTS := $(GGML_SOURCES:%.c=$(BUILD)/ggml-agent/%.o)
GGML_CFLAGS = $(filter-out $(CFLAGS),$(ALL_CFLAGS)) $(filter -W%,$(CFLAGS)) -O2 -fPIC \
  -fvisibility=hidden -fno-math-errno -ffunction-sections

# It relies on how Linux loads libraries. Elsewhere the program carries none, and says so.
ifeq ($(SYSTEM),Linux)
all $(BUILD)/embedded/ggml_agent.o: $(BUILD)/ggml-agent.so
endif

$(BUILD)/ggml-agent.so: $(GGML_OBJECTS)
	@echo "$(CC) -o $@"
	@$(CC) $(GGML_CFLAGS) -shared -Wl,--gc-sections,-z,defs,--as-needed -o $@ $^ -ldl

$(BUILD)/ggml-agent/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(ALL_CPPFLAGS) $(GGML_CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<

# Their loops run over every value, and vectorise.
$(addprefix $(BUILD)/ggml-agent/src/agent/ggml/,moments.o sentinel.o): FILE_CFLAGS = -O3

-include $(GGML_OBJECTS:.o=.d)

# The fuzz target of its requests is a library too, since the agent and the program share names.
GGML_FUZZ := $(BUILD)/tests/ggml/fuzz.so
GGML_FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/tests/ggml/%.o,$(wildcard tests/ggml/*.c) \
  $(filter-out %/hooks.c %/listener.c,$(GGML_SOURCES)))
GGML_WRAPPED := gguf_init_from_file ggml_backend_buffer_set_usage \
  ggml_backend_sched_graph_compute_async

$(BUILD)/fuzzer $(BUILD)/tests/unit/test_fuzz_regressions: $(GGML_FUZZ)
$(BUILD)/fuzzer $(BUILD)/tests/unit/test_fuzz_regressions: \
  private LIBS += -Wl,-rpath,'$$ORIGIN/tests/ggml:$$ORIGIN/../ggml'

$(GGML_FUZZ): $(GGML_FUZZ_OBJECTS)
	@$(CC) $(ALL_CFLAGS) -shared -Wl,-soname,$(@F) $(GGML_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS)

$(BUILD)/tests/ggml/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -fPIC -fvisibility=hidden -MMD -MP -c -o $@ $<

-include $(GGML_FUZZ_OBJECTS:.o=.d)
