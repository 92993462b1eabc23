// Takes each tile of rows through all its steps, while its state stays in the processor's cache.
// program.py gives the step, and the numbers of scalars that it TAKES, GIVES, and has CARRIED on.
#include <stdlib.h>

#include "lanes.h"

// A tensor (batch, width) or (steps, batch, width). `bytes` tells bool, float and int64 apart.
struct Buffer {
  int64_t bytes, width;
};

// `step_rows` or `step_rows_backward` of kernel.cpp.
typedef void Network(void* const* tables, int first, int rows, int lanes, void* frames,
                     const int32_t* clock, const float* given, float* found);

struct Program {
  const Buffer* buffers;  // the carry and the inputs, then the carry and the results
  int64_t carried, inputs, results;
  const float* floats;
  Network *network, *network_backward;
  int64_t frame_bytes;  // for one row
};

struct Tile : Program {
  const int32_t* sizes;
  void* const* tables;  // the network's weights, rings, and those rings' gradients come first
  void* frames;
  float* sums;  // over this part of the rows
  int first, rows;
  Floats real;  // 1, or 0 in a lane that only fills the tile up

  void run(Network* function, Ints clock, const Floats* given, Floats* found) const {
    function(tables, first, rows, ROWS, frames, (int32_t*)&clock, (const float*)given, (float*)found);
  }
};

APART static void step(const Tile& tile, const Floats* __restrict in, Floats* __restrict out) {
#include "generated.h"
}

// Whether it goes in squares, the last of which may overlap the one before.
template <class Element>
bool is_square(int width, int rows) {
  return sizeof(Element) == sizeof(float) && width >= ROWS && rows == ROWS;
}
inline int corner(int column, int width) { return column + ROWS > width ? width - ROWS : column; }

// The last tile fills up with copies of its last row.
template <class Element>
APART void load(const Element* data, int width, int rows, Floats* scalars) {
  if (is_square<Element>(width, rows)) {
    for (int i = 0; i < width; i += ROWS)
      transpose((const float*)data + corner(i, width), width, (float*)(scalars + corner(i, width)), ROWS);
    return;
  }
  Ints places = (LANE < rows ? LANE : splat(rows - 1)) * width;
  for (int i = 0; i < width; i++) scalars[i] = (Floats)gather(data + i, places);
}

template <class Element>
APART void store(Element* data, int width, int rows, const Floats* scalars) {
  if (is_square<Element>(width, rows)) {
    for (int i = 0; i < width; i += ROWS)
      transpose((const float*)(scalars + corner(i, width)), ROWS, (float*)data + corner(i, width), width);
    return;
  }
  for (int i = 0; i < width; i++) {
    auto lanes = (const decltype(lane(*data))*)(scalars + i);
#pragma GCC unroll 4
    for (int row = 0; row < rows; row++) data[row * width + i] = lanes[row];
  }
}

// While a step computes, this fetches the memory that will be read or written after it.
template <class Element>
void fetch(const Element* data, int width, int rows, const Floats*) {
  for (int i = 0; i < rows * width; i += 64 / sizeof(Element)) __builtin_prefetch(data + i, 0, 2);
}

template <class Move>
void each_buffer(const Tile& tile, void* const* data, int first, int count, int64_t row,
                 Floats* scalars, Move move) {
  for (int i = first; i < first + count; scalars += tile.buffers[i++].width) {
    auto [bytes, width] = tile.buffers[i];
    if (bytes == 1) move((bool*)data[i] + row * width, width, tile.rows, scalars);
    if (bytes == 4) move((float*)data[i] + row * width, width, tile.rows, scalars);
    if (bytes == 8) move((int64_t*)data[i] + row * width, width, tile.rows, scalars);
  }
}

// The rows go to the threads in `parts`, each with its own `summed` floats of `sums`.
extern "C" void scan(int threads, int parts, int batch, int steps, int summed,
                     const Program* program, void* const* data, void* const* tables,
                     const int32_t* sizes, float* sums) {
  auto loading = [](auto... arguments) { load(arguments...); };
  auto storing = [](auto... arguments) { store(arguments...); };
  auto fetching = [](auto... arguments) { fetch(arguments...); };
  int carried = program->carried, outputs = carried + program->inputs;
#pragma omp parallel num_threads(threads)
  {
    constexpr int MOST = 1 + (TAKES > GIVES ? TAKES : GIVES);
    size_t bytes = 2 * MOST * sizeof(Floats) + ROWS * program->frame_bytes;
    Floats* memory = (Floats*)aligned_alloc(64, bytes);
    Tile tile{*program, sizes, tables, memory + 2 * MOST};
    int tiles = (batch + ROWS - 1) / ROWS, per_part = (tiles + parts - 1) / parts;
#pragma omp for schedule(dynamic, per_part)
    for (int first = 0; first < batch; first += ROWS) {
      Floats *in = memory, *out = memory + MOST;
      tile.first = first, tile.rows = batch - first < ROWS ? batch - first : ROWS;
      tile.sums = sums + int64_t(first / ROWS / per_part) * summed;
      tile.real = LANE < tile.rows ? splat(1.f) : Floats{};
      each_buffer(tile, data, 0, carried, first, in, loading);
      each_buffer(tile, data, 0, carried, first + ROWS, in, fetching);
      each_buffer(tile, data, outputs, carried, first, in, fetching);
      for (int64_t row = first; row < int64_t(steps) * batch; row += batch) {
        each_buffer(tile, data, carried, tile.inputs, row, in + CARRIED, loading);
        each_buffer(tile, data, outputs + carried, tile.results, row, out, fetching);
        step(tile, in, out);
        each_buffer(tile, data, outputs + carried, tile.results, row, out + CARRIED, storing);
        Floats* used = in;
        in = out, out = used;
      }
      each_buffer(tile, data, outputs, carried, first, in, storing);
    }
    free(memory);
  }
}
