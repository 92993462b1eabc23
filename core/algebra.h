// Small matrices whose sizes are known when compiling, for the fused kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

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
static thread_local __attribute__((tls_model("initial-exec"))) Upcoming upcoming;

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

template <int N>
inline float dot(const float* a, const float* b) {
  float sum = 0;
  if constexpr (N % 4 == 0) {
    constexpr int WIDE = N % LANES == 0 ? LANES : 4;
    typedef float Part __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));
    typedef float Four __attribute__((vector_size(16), may_alias));
    Part part = {};
    for (int i = 0; i < N; i += WIDE) part += *(const Part*)(a + i) * *(const Part*)(b + i);
    Four four = ((Four*)&part)[0];
    for (int i = 1; i < WIDE / 4; i++) four += ((Four*)&part)[i];
    sum = (four[0] + four[2]) + (four[1] + four[3]);
  } else {
    for (int i = 0; i < N; i++) sum += a[i] * b[i];
  }
  return sum;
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
