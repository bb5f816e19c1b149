/* Goes before every file of the mutated kernels. All mutants are in one build, and the environment switches one on:
 *
 *   MUTANT         its number
 *   MUTANT_FORMAT  the cases' dtype, which is what a mutant narrows to
 *   MUTANT_LOG     a file with a byte for each mutant, which is set when its place is reached */
#pragma once

#include "simt/base.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <fcntl.h>
#include <string_view>
#include <sys/mman.h>
#include <type_traits>
#include <unistd.h>

namespace mutation
{

constexpr size_t most_mutants = 1 << 16;
enum Mark : char { reached = 1, not_a_float = 2 };

inline std::string_view setting(const char *name)
{
    const char *value = std::getenv(name);
    return value ? value : "";
}

inline char *open_log()
{
    static char unread[most_mutants];
    const int file = open(setting("MUTANT_LOG").data(), O_RDWR);
    return file < 0 ? unread : static_cast<char *>(mmap(nullptr, most_mutants, PROT_WRITE, MAP_SHARED, file, 0));
}

inline const int active = setting("MUTANT").empty() ? -1 : std::atoi(setting("MUTANT").data());
inline const int dropped_bits = setting("MUTANT_FORMAT") == "bf16" ? 16 : setting("MUTANT_FORMAT") == "f16" ? 13 : 0;
inline char *const log = open_log();

constexpr bool on(int mutant)
{
    if (std::is_constant_evaluated())
        return false;
    log[mutant] = reached;
    return mutant == active;
}

constexpr int64_t floor_div(int64_t a, int64_t b)
{
    return a / b;
}

/* To the precision of the cases' dtype, but with the range of f32. */
inline float rounded(int mutant, float x)
{
    if (dropped_bits == 0 || !on(mutant) || !std::isfinite(x))
        return x;
    const uint32_t bits = std::bit_cast<uint32_t>(x), step = 1u << dropped_bits;
    return std::bit_cast<float>((bits + step / 2 - 1 + (bits >> dropped_bits & 1)) & -step);
}

template <class V>
constexpr void narrow_sum(int mutant, V &sum)
{
    if constexpr (std::is_floating_point_v<V>) {
        if (dropped_bits > 0 && on(mutant))
            sum = rounded(mutant, float(sum));
    } else if (!std::is_constant_evaluated() && !log[mutant]) {
        log[mutant] = not_a_float;
    }
}

/* So that the store which follows rounds toward zero. */
template <class T>
float chopped(int mutant, float x)
{
    const volatile uint32_t step = std::is_same_v<T, simt::bf16> ? 1 << 16 : 1 << 13; /* or GCC 12.2 drops the mask */
    if (std::is_same_v<T, float> || !on(mutant) || std::isnan(x))
        return x;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & -step);
}

template <template <class> class Floats, class T>
Floats<T> chopped(int mutant, Floats<T> pack)
{
    for (float &x : pack.at)
        x = chopped<T>(mutant, x);
    return pack;
}

} // namespace mutation
