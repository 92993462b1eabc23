// Small matrices whose sizes are known when compiling, for the fused kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX512F__)
constexpr int LANES = 16, BLOCK_ROWS = 8;
#elif defined(__AVX__)
constexpr int LANES = 8, BLOCK_ROWS = 4;
#else
constexpr int LANES = 4, BLOCK_ROWS = 4;
#endif
typedef float Lanes __attribute__((vector_size(4 * LANES), may_alias));

constexpr int round_up(int size, int multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// Padded with zeros to 8 rows and 16 columns, so that no loop has a remainder.
template <int M, int N>
struct alignas(64) Matrix {
  static constexpr int ROWS = round_up(M, 8), COLUMNS = round_up(N, 16), SIZE = ROWS * COLUMNS;
  float flat[SIZE];

  float* operator[](int row) { return flat + row * COLUMNS; }
  const float* operator[](int row) const { return flat + row * COLUMNS; }
  void operator+=(const Matrix& other) {
    for (int i = 0; i < SIZE; i++) flat[i] += other.flat[i];
  }
};

// Memory that will be needed soon. Products fetch it a line at a time, which hides the wait.
struct Upcoming {
  const float *next = nullptr, *end = nullptr;
  void fetch_a_line() {
    if (next < end) __builtin_prefetch(next, 0, 2), next += 16;
  }
};
static thread_local Upcoming upcoming;

// c[m] = start(m) + the sum over k of a(m, k) b[k], a block at a time in registers.
template <int M, int K, int N, class Start, class Left>
inline void multiply(Matrix<M, N>& c, Start start, Left a, const Matrix<K, N>& b) {
  constexpr int ALL = Matrix<M, N>::COLUMNS / LANES;
  constexpr int VECTORS = ALL % 3 == 0 ? 3 : ALL % 2 == 0 ? 2 : 1;
  Upcoming ahead = upcoming;
  for (int m = 0; m < c.ROWS; m += BLOCK_ROWS)
    for (int n = 0; n < ALL; n += VECTORS) {
      Lanes sum[BLOCK_ROWS][VECTORS];
      auto each = [](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 24
        for (int i = 0; i < BLOCK_ROWS * VECTORS; i++) visit(i / VECTORS, i % VECTORS);
      };
      each([&](int i, int j) { sum[i][j] = ((const Lanes*)start(m + i))[n + j]; });
#pragma GCC unroll 1
      for (int k = 0; k < K; k++) {
        ahead.fetch_a_line();
        each([&](int i, int j) { sum[i][j] += a(m + i, k) * ((const Lanes*)b[k])[n + j]; });
      }
      each([&](int i, int j) { ((Lanes*)c[m + i])[n + j] = sum[i][j]; });
    }
  upcoming = ahead;
}

// The widest vector that goes into so many floats a whole number of times.
constexpr int part_of(int size) { return std::min(size & -size, LANES); }
template <int N>
struct PartOf {
  typedef float Vector __attribute__((vector_size(4 * part_of(N)), aligned(4), may_alias));
};

// Within each run of 2 SPAN lanes: the sum of a's two halves, then that of b's.
template <int SPAN, class Vector, int... I>
inline Vector fold_halves(Vector a, Vector b, std::integer_sequence<int, I...>) {
  return Vector{(I & SPAN ? b[I ^ SPAN] : a[I])...} + Vector{(I & SPAN ? b[I] : a[I ^ SPAN])...};
}

// sums[i] is the dot product of a(i) and b(i), for a COUNT that is a multiple of 8.
template <int N, int COUNT, class Left, class Right>
inline void dots(float* sums, Left a, Right b) {
  constexpr int WIDE = part_of(N), AT_ONCE = std::min(WIDE, 8);  // which takes half the shuffles
  constexpr auto ALL = std::make_integer_sequence<int, WIDE>();
  typedef typename PartOf<N>::Vector Part;
#pragma GCC unroll 4
  for (int first = 0; first < COUNT; first += AT_ONCE) {
    Part parts[AT_ONCE] = {};
    for (int i = 0; i < AT_ONCE; i++)
      for (int n = 0; n < N; n += WIDE)
        parts[i] += *(const Part*)(a(first + i) + n) * *(const Part*)(b(first + i) + n);
    if constexpr (WIDE > 4)
      for (int i = 0; i < 4; i++) parts[i] = fold_halves<4>(parts[i], parts[i + 4], ALL);
    if constexpr (WIDE > 2)
      for (int i = 0; i < 2; i++) parts[i] = fold_halves<2>(parts[i], parts[i + 2], ALL);
    if constexpr (WIDE > 1) parts[0] = fold_halves<1>(parts[0], parts[1], ALL);
    if constexpr (WIDE > 8) parts[0] = fold_halves<8>(parts[0], parts[0], ALL);
    std::memcpy(sums + first, parts, sizeof(float[AT_ONCE]));
  }
}

template <int N>
inline void add_scaled(float* __restrict sum, float factor, const float* __restrict term) {
#pragma omp simd
  for (int i = 0; i < N; i++) sum[i] += factor * term[i];
}

// exp(x) is scale (1 + excess), to float's precision between -30 and 30, and level beyond.
// Unlike std::exp, this vectorises.
struct Exponential {
  float scale, excess;

  explicit Exponential(float x) {
    constexpr float ROUNDER = 12582912, LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;
    x = x < -30 ? -30 : x > 30 ? 30 : x;
    float shifted = x * 1.44269504f + ROUNDER, power = shifted - ROUNDER;
    float r = x - power * LN2_HIGH - power * LN2_LOW;
    scale = __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, shifted) + 127) << 23);
    float tail = 1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)));
    excess = r * (1 + r * (0.5f + r * tail));
  }
};

inline float exponential(float x) {
  Exponential e(x);
  return e.scale * (1 + e.excess);
}

// It keeps its relative precision near 0.
inline float hyperbolic_tangent(float x) {
  Exponential e(2 * x);
  float less_one = e.scale * e.excess + (e.scale - 1);
  return less_one / (less_one + 2);
}
