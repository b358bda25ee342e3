/* A plugin built for a newer ABI version. */
#include <lithe/plugin.h>

static const LithePlugin kPlugin = {sizeof kPlugin, LITHE_PLUGIN_ABI_VERSION + 1, "newer"};

const LithePlugin* lithe_plugin_query(uint64_t host_abi_version) {
  (void)host_abi_version;
  return &kPlugin;
}
