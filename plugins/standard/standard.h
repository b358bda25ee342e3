// The library operators that are linked into the runtime, in the domain "lithe".
#pragma once

#include <lithe/plugin.h>

#include <cstdint>

namespace lithe {

// A LithePluginQuery.
const LithePlugin* query_standard_plugin(std::uint64_t host_abi_version);

}  // namespace lithe
