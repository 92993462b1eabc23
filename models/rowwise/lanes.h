// Arithmetic on one value of each of ROWS rows, for the code that source.py writes.
#pragma once

#include <math.h>
#include <stdint.h>

#include <utility>

#ifdef __AVX512F__
constexpr int ROWS = 16;
#else
constexpr int ROWS = 8;
#endif
typedef float Floats __attribute__((vector_size(4 * ROWS), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * ROWS), may_alias));

template <int... I>
constexpr Ints counting(std::integer_sequence<int, I...>) {
  return Ints{I...};
}
constexpr Ints LANE = counting(std::make_integer_sequence<int, ROWS>());

// A step has thousands of operations, and would take long to compile with these loops inside it.
#define APART __attribute__((noinline))

template <int N>
struct Array {
  Floats lanes[N];
};

inline float lane(float value) { return value; }
inline int32_t lane(int64_t value) { return value; }
inline int32_t lane(bool value) { return -value; }
inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat(int32_t value) { return value + Ints{}; }
inline Floats absolute(Floats x) { return (Floats)((Ints)x & INT32_MAX); }
inline Ints absolute(Ints x) { return x < 0 ? -x : x; }

template <class Element>
APART auto gather(const Element* table, Ints places) {
  decltype(splat(lane(*table))) values;
#pragma GCC unroll 16
  for (int row = 0; row < ROWS; row++) values[row] = lane(table[places[row]]);
  return values;
}

#ifdef __AVX512F__
inline Floats gather(const float* table, Ints places) {
  return __builtin_ia32_gathersiv16sf(Floats{}, table, places, -1, sizeof(float));
}
#endif

template <int SPAN, int... I>
inline void swap_corners(Floats* square, std::integer_sequence<int, I...> lanes) {
#pragma GCC unroll 16
  for (int i = 0; i < ROWS; i++)
    if (!(i & SPAN)) {
      Floats a = square[i], b = square[i + SPAN];
      square[i] = Floats{(I & SPAN ? b[I ^ SPAN] : a[I])...};
      square[i + SPAN] = Floats{(I & SPAN ? b[I] : a[I ^ SPAN])...};
    }
  if constexpr (SPAN > 1) swap_corners<SPAN / 2>(square, lanes);
}

// A square of ROWS floats a side, whose rows lie so many floats apart in each place.
APART inline void transpose(const float* from, int from_stride, float* to, int to_stride) {
  typedef float Row __attribute__((vector_size(4 * ROWS), aligned(4), may_alias));
  Floats square[ROWS];
#pragma GCC unroll 16
  for (int i = 0; i < ROWS; i++) square[i] = *(const Row*)(from + i * from_stride);
  swap_corners<ROWS / 2>(square, std::make_integer_sequence<int, ROWS>());
#pragma GCC unroll 16
  for (int i = 0; i < ROWS; i++) *(Row*)(to + i * to_stride) = square[i];
}

inline float sigmoidf(float x) { return 1 / (1 + expf(-x)); }

template <auto function, class... Arguments>
APART Floats each(Arguments... x) {
  Floats y;
#pragma omp simd
  for (int row = 0; row < ROWS; row++) y[row] = function(x[row]...);
  return y;
}

APART inline Ints quotient(Ints a, Ints b) {  // the processor would trap on 0, and may on -1
  return (b == 0) | (b == -1) ? a * b : a / ((b == 0) | (b == -1) ? splat(1) : b);
}

// Of x plus so many quarter turns. Unlike math.h's, this takes all rows at once.
APART inline Floats sine(Floats x, int quarters) {
  constexpr float ROUNDER = 12582912;
  Floats shifted = x * 0.636619772f + ROUNDER, turns = shifted - ROUNDER;
  Floats r = x - turns * 1.5703125f - turns * 4.83751297e-4f - turns * 7.54978995e-8f, s = r * r;
  Floats odd = r + r * s * (-1 / 6.f + s * (1 / 120.f + s * (-1 / 5040.f + s * (1 / 362880.f))));
  Floats even = 1 + s * (-1 / 2.f + s * (1 / 24.f + s * (-1 / 720.f + s * (1 / 40320.f))));
  Ints quadrant = (Ints)shifted + quarters, is_far = absolute(x) > 1e4f;
  Floats y = (quadrant & 1) != 0 ? even : odd;
  y = (quadrant & 2) != 0 ? -y : y;
  int any_is_far = 0;
  for (int row = 0; row < ROWS; row++) any_is_far |= is_far[row];
  return !any_is_far ? y : is_far == 0 ? y : quarters ? each<cosf>(x) : each<sinf>(x);
}

// y[n] is the sum over k of x[k] times the weight at k * DOWN + n * ACROSS.
template <int K, int N, int DOWN, int ACROSS>
APART void product(const Floats* x, const float* weights, Floats* y) {
  constexpr int BLOCK = N < 8 ? N : 8;
  for (int first = 0; first < N; first += BLOCK) {
    int n = first + BLOCK > N ? N - BLOCK : first;
    Floats sums[BLOCK] = {};
    for (int k = 0; k < K; k++)
#pragma GCC unroll 8
      for (int i = 0; i < BLOCK; i++) sums[i] += x[k] * weights[k * DOWN + (n + i) * ACROSS];
#pragma GCC unroll 8
    for (int i = 0; i < BLOCK; i++) y[n + i] = sums[i];
  }
}

// Adds the rows' sum of y[n] x[k] to `sums` (N, K), in which K is rounded up to a multiple of 16.
template <int K, int N>
APART void sum_products(const Floats* x, const Floats* y, float* sums) {
  constexpr int ALL = (K + 15) / 16 * 16 / ROWS;
  constexpr int WIDE = ALL % 4 == 0 ? 4 : ALL % 3 == 0 ? 3 : ALL % 2 == 0 ? 2 : 1;
  constexpr int HIGH = N % 4 == 0 ? ROWS / 4 : 1;
  Floats padded[ALL * ROWS], by_row[ROWS][ALL];
  for (int k = 0; k < ALL * ROWS; k++) padded[k] = k < K ? x[k] : Floats{};
  for (int k = 0; k < ALL; k++)
    transpose((const float*)(padded + k * ROWS), ROWS, (float*)(by_row[0] + k), ALL * ROWS);
  for (int n = 0; n < N; n += HIGH)
    for (int k = 0; k < ALL; k += WIDE) {
      Floats block[HIGH * WIDE] = {};
      for (int row = 0; row < ROWS; row++)
#pragma GCC unroll 16
        for (int i = 0; i < HIGH * WIDE; i++)
          block[i] += ((const float*)(y + n + i / WIDE))[row] * by_row[row][k + i % WIDE];
#pragma GCC unroll 16
      for (int i = 0; i < HIGH * WIDE; i++)
        ((Floats*)sums)[(n + i / WIDE) * ALL + k + i % WIDE] += block[i];
    }
}
