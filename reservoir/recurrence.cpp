// The recurrence of recurrence.py and its gradient, fused. One series runs in each lane.
// recurrence.py fixes UNITS and INPUTS.
#include <memory>
#include <vector>

#include "algebra.h"

// Where each part lies in a row of values: x, then the drive's and the coupling's units, then a 1.
constexpr int STATE = 2 * UNITS, DRIVE = STATE, COUPLING = 3 * UNITS, VALUES = 4 * UNITS + 1;
constexpr int CHUNK = 16;  // samples whose gradients are summed at once

template <int COUNT>
struct Row {
  Lanes at[COUNT];
};

struct Weights {
  float drive[INPUTS + 1][UNITS], coupling[VALUES][UNITS], step[VALUES][STATE];
};

// y[o] += the sum over i of x[i] weight(i, o), a block at a time in registers.
template <int IN, int OUT, class Weight>
inline void add_product(Lanes* y, const Lanes* x, Weight weight) {
  constexpr int BLOCK = OUT % 12 == 0 ? 12 : OUT % 15 == 0 ? 15 : OUT % 9 == 0 ? 9 : 3;
  for (int first = 0; first < OUT; first += BLOCK) {
    Lanes sum[BLOCK];
    std::copy_n(y + first, BLOCK, sum);
#pragma GCC unroll 1
    for (int i = 0; i < IN; i++)
#pragma GCC unroll 15
      for (int o = 0; o < BLOCK; o++) sum[o] += x[i] * weight(i, first + o);
    std::copy_n(sum, BLOCK, y + first);
  }
}

template <int IN>
inline void units(Lanes* y, const Lanes* x, const float (&weight)[IN][UNITS]) {
  Lanes sum[UNITS] = {};
  add_product<IN, UNITS>(sum, x, [&](int i, int o) { return weight[i][o]; });
  for (int i = 0; i < UNITS * LANES; i++) ((float*)y)[i] = hyperbolic_tangent(((float*)sum)[i]);
}

// The gradient of a product's weights, with each lane still apart.
template <int IN, int OUT>
struct Outer {
  Lanes sum[IN][OUT] = {};
  Row<round_up(IN, 4)> x[CHUNK] = {};
  Row<OUT> slope[CHUNK];
  int count = 0;

  void add(const Lanes* values, const Lanes* slopes) {
    std::copy_n(values, IN, x[count].at), std::copy_n(slopes, OUT, slope[count].at);
    if (++count == CHUNK) flush();
  }
  void flush() {
    for (int i = 0; i < IN; i += 4)
      for (int o = 0; o < OUT; o += 3) {
        Lanes block[12] = {};
        for (int t = 0; t < count; t++)
#pragma GCC unroll 12
          for (int k = 0; k < 12; k++) block[k] += x[t].at[i + k / 3] * slope[t].at[o + k % 3];
#pragma GCC unroll 12
        for (int k = 0; k < 12; k++)
          if (i + k / 3 < IN) sum[i + k / 3][o + k % 3] += block[k];
      }
    count = 0;
  }
  void total(float (&gradient)[IN][OUT]) {
    flush();
    for (int i = 0; i < IN; i++)
      for (int o = 0; o < OUT; o++)
        for (int lane = 0; lane < LANES; lane++) gradient[i][o] += sum[i][o][lane];
  }
};

// LANES series of the inputs (steps, INPUTS + 1, batch), from `first` on.
struct Tile {
  const Weights& weights;
  const float* inputs;
  int batch, first;

  Row<INPUTS + 1> input(int time) const {
    Row<INPUTS + 1> u;
    for (int i = 0; i <= INPUTS; i++) u.at[i] = *in(inputs, int64_t(time) * (INPUTS + 1) + i);
    return u;
  }
  Lanes* in(const float* table, int64_t row) const { return (Lanes*)(table + row * batch + first); }

  // Calls `visit(time, the values that make the step, x after it)`.
  template <class Visit>
  void run(int steps, Visit visit) const {
    Row<VALUES> values = {};
    values.at[VALUES - 1] += 1;
    for (int time = 0; time < steps; time++) {
      units(values.at + DRIVE, input(time).at, weights.drive);
      units(values.at + COUPLING, values.at, weights.coupling);
      Lanes x[STATE] = {};
      add_product<VALUES, STATE>(x, values.at, [&](int i, int o) { return weights.step[i][o]; });
      visit(time, values, x);
      std::copy_n(x, STATE, values.at);
    }
  }
};

// `slots` gives each step its place among the `kept` states (networks, kept, STATE, batch), or -1.
extern "C" void forward(int threads, int networks, int batch, int steps, int kept, const int* slots,
                        const Weights* weights, const float* inputs, float* states) {
#pragma omp parallel for num_threads(threads)
  for (int z = 0; z < networks; z++)
    for (int first = 0; first < batch; first += LANES) {
      const Tile tile = {weights[z], inputs, batch, first};
      tile.run(steps, [&](int time, auto&, const Lanes* x) {
        for (int i = 0; slots[time] >= 0 && i < STATE; i++)
          *tile.in(states, (int64_t(z) * kept + slots[time]) * STATE + i) = x[i];
      });
    }
}

// From the slopes of those states to the weights' gradients, which start at 0.
extern "C" void backward(int threads, int networks, int batch, int steps, int kept,
                         const int* slots, const Weights* weights, const float* inputs,
                         const float* slopes, Weights* gradients) {
#pragma omp parallel for num_threads(threads)
  for (int z = 0; z < networks; z++) {
    const Weights& w = weights[z];
    auto drive = std::make_unique<Outer<INPUTS + 1, UNITS>>();
    auto coupling = std::make_unique<Outer<VALUES, UNITS>>();
    auto step = std::make_unique<Outer<VALUES, STATE>>();
    std::vector<Row<VALUES>> past(steps);
    for (int first = 0; first < batch; first += LANES) {
      const Tile tile = {w, inputs, batch, first};
      tile.run(steps, [&](int time, const Row<VALUES>& values, auto) { past[time] = values; });
      Lanes slope[VALUES - 1] = {}, of_x[STATE], inner[UNITS];
      for (int time = steps - 1; time >= 0; time--) {
        Lanes* values = past[time].at;
        auto through_tanh = [&](int part) {
          for (int i = 0; i < UNITS; i++)
            inner[i] = slope[part + i] * (1 - values[part + i] * values[part + i]);
        };
        std::copy_n(slope, STATE, of_x), std::fill_n(slope, COUPLING, Lanes{});
        for (int i = 0; slots[time] >= 0 && i < STATE; i++)
          of_x[i] += *tile.in(slopes, (int64_t(z) * kept + slots[time]) * STATE + i);
        step->add(values, of_x);
        add_product<STATE, VALUES - 1>(slope, of_x, [&](int o, int i) { return w.step[i][o]; });

        through_tanh(COUPLING);  // these units read their own values of the step before
        for (int i = COUPLING; i < VALUES - 1; i++)
          values[i] = time ? past[time - 1].at[i] : Lanes{}, slope[i] = Lanes{};
        coupling->add(values, inner);
        add_product<UNITS, VALUES - 1>(slope, inner, [&](int o, int i) { return w.coupling[i][o]; });

        through_tanh(DRIVE);
        drive->add(tile.input(time).at, inner);
        // Slopes fade along a series, and subnormal numbers would be slow.
        for (Lanes& each : slope) each = each * each < 1e-36f ? Lanes{} : each;
      }
    }
    drive->total(gradients[z].drive), coupling->total(gradients[z].coupling);
    step->total(gradients[z].step);
  }
}
