/* A library without lithe_plugin_query, which must never be loaded. */
#include <stdlib.h>

__attribute__((constructor)) static void abort_on_load(void) { abort(); }
