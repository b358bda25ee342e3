// Order-preserving maps from numbers to unsigned integers, so that one sort handles every dtype.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace lithe::standard {

// As in NumPy, NaNs compare equal and sort last, and -0 equals 0.
template <class T>
auto to_order_key(T value) {
  using Key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const Key bits = std::bit_cast<Key>(value + T{0});
    const Key flip =
        static_cast<Key>(static_cast<std::make_signed_t<Key>>(bits) >> (8 * sizeof(Key) - 1));
    return std::isnan(value) ? ~Key{0} : bits ^ (flip | kSign);
  } else {
    return static_cast<Key>(static_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : 0));
  }
}

// An entry packs a key in its high half and an index in its low half, so ties are broken by index.
__extension__ using WideEntry = unsigned __int128;

template <class Entry>
Entry make_entry(std::uint64_t key, std::uint64_t index) {
  return static_cast<Entry>(key) << (4 * sizeof(Entry)) | index;
}

template <class Entry>
std::int64_t get_entry_index(Entry entry) {
  return static_cast<std::int64_t>(entry & ((Entry{1} << (4 * sizeof(Entry))) - 1));
}

}  // namespace lithe::standard
