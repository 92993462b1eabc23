// The network of dynamics.py and transformer.py, fused: a few rows go through all of it while their
// activations stay in the processor's first cache. kernel.py packs the weights and fixes the sizes
// INPUTS, OUTPUTS, WIDTH, LAYERS, HEADS, WINDOW and LAGS. A name `d_x` is the gradient for x.
#include <memory>
#include <vector>

#include "algebra.h"

constexpr int TILE = 8, HEAD = WIDTH / HEADS;
template <int N>
using Tile = Matrix<TILE, N>;
using Attention = Matrix<WINDOW, TILE * HEADS>;
typedef PartOf<HEAD>::Vector Part;  // of one head
constexpr int PARTS = WIDTH / part_of(HEAD);
constexpr int head_of(int part) { return part * HEADS / PARTS; }

// Loops that several callers share stay apart from them, which halves the time to compile.
#define APART __attribute__((noinline))

// Each row of c begins at `start`, which goes on by `stride`.
template <int K, int N>
APART void product(Tile<N>& c, const float* start, int stride, const Tile<K>& a,
                   const Matrix<K, N>& b) {
  multiply(c, [=](int m) { return start + m * stride; }, [&](int m, int k) { return a[m][k]; }, b);
}

template <int IN, int OUT>
struct Linear {
  Matrix<IN, OUT> weight;
  Matrix<OUT, IN> transposed;
  Matrix<1, OUT> bias;

  void forward(const Tile<IN>& x, Tile<OUT>& y) const { product(y, bias[0], 0, x, weight); }
  void add_to(const Tile<IN>& x, Tile<OUT>& y) const {  // for layers with no bias
    product(y, y[0], y.COLUMNS, x, weight);
  }
  // Adds to d_x and, unless the weights are frozen and it is null, to d_this.
  APART void backward(const Tile<IN>& x, const Tile<OUT>& d_y, Tile<IN>& d_x, Linear* d_this) const {
    product(d_x, d_x[0], d_x.COLUMNS, d_y, transposed);
    if (!d_this) return;
    auto so_far = [&](int m) { return d_this->weight[m]; };
    multiply(d_this->weight, so_far, [&](int m, int k) { return x[k][m]; }, d_y);
    for (int row = 0; row < TILE; row++) add_scaled<OUT>(d_this->bias[0], 1, d_y[row]);
  }
};

struct Normed {
  Tile<WIDTH> value;
  float scale[TILE];

  APART void forward(const Tile<WIDTH>& x) {
    auto rows = [&](int row) { return x[row]; };
    dots<WIDTH, TILE>(scale, rows, rows);
    for (float& s : scale) s = 1 / std::sqrt(s / WIDTH + 1e-5f);
    for (int row = 0; row < TILE; row++)
      for (int i = 0; i < x.COLUMNS; i++) value[row][i] = x[row][i] * scale[row];
  }
  APART void backward(const Tile<WIDTH>& d_value, Tile<WIDTH>& d_x) const {
    float along[TILE];
    dots<WIDTH, TILE>(along, [&](int row) { return d_value[row]; }, [&](int row) { return value[row]; });
    for (int row = 0; row < TILE; row++) {
      add_scaled<WIDTH>(d_x[row], scale[row], d_value[row]);
      add_scaled<WIDTH>(d_x[row], -scale[row] * along[row] / WIDTH, value[row]);
    }
  }
};

// What one block computes in one step, which its backward pass needs again.
struct Activations {
  Normed before_attention, before_expanding;
  Tile<WIDTH> query, attended;
  Tile<2 * WIDTH> key_value, gate, hidden;
  Attention attention;
};

// Each row's keys and values of so many steps ago, or their gradients.
struct Window {
  float* at[TILE][WINDOW];

  template <class Past>
  explicit Window(Past past) {
    for (int row = 0; row < TILE; row++)
      for (int age = 0; age < WINDOW; age++) at[row][age] = const_cast<float*>(past(row, age));
  }
};

// For each row, age and head, the product of x with the keys or, from `offset` WIDTH, the values.
APART void head_products(const Tile<WIDTH>& x, const Window& window, int offset, Attention& found) {
  found = {};
  for (int age = 0; age < WINDOW; age++)
    dots<HEAD, TILE * HEADS>(
        found[age], [&](int column) { return x[column / HEADS] + column % HEADS * HEAD; },
        [&](int column) { return window.at[column / HEADS][age] + offset + column % HEADS * HEAD; });
}

// Adds the keys or the values to `sum`, each head's with its own weights.
APART void add_weighted(Tile<WIDTH>& sum, const Attention& weights, const Window& window, int offset) {
  for (int row = 0; row < TILE; row++) {
    Part parts[PARTS];
    std::memcpy(parts, sum[row], sizeof(parts));
    for (int age = 0; age < WINDOW; age++) {
      auto past = (const Part*)(window.at[row][age] + offset);
      for (int i = 0; i < PARTS; i++) parts[i] += weights[age][row * HEADS + head_of(i)] * past[i];
    }
    std::memcpy(sum[row], parts, sizeof(parts));
  }
}

// The other way round: adds x to the keys or the values.
APART void spread(const Tile<WIDTH>& x, const Attention& weights, const Window& window, int offset) {
  for (int row = 0; row < TILE; row++) {
    Part parts[PARTS];
    std::memcpy(parts, x[row], sizeof(parts));
    for (int age = 0; age < WINDOW; age++) {
      auto past = (Part*)(window.at[row][age] + offset);
      for (int i = 0; i < PARTS; i++) past[i] += weights[age][row * HEADS + head_of(i)] * parts[i];
    }
  }
}

inline void softmax_over_ages(Attention& scores) {
  constexpr int COLUMNS = Attention::COLUMNS;
  float largest[COLUMNS], sum[COLUMNS] = {};
  std::copy_n(scores[0], COLUMNS, largest);
  for (int age = 1; age < WINDOW; age++)
    for (int i = 0; i < COLUMNS; i++) largest[i] = std::max(largest[i], scores[age][i]);
  for (int age = 0; age < WINDOW; age++)
#pragma omp simd
    for (int i = 0; i < COLUMNS; i++)
      sum[i] += scores[age][i] = exponential(scores[age][i] - largest[i]);
  for (float& s : sum) s = 1 / s;
  for (int age = 0; age < WINDOW; age++)
    for (int i = 0; i < COLUMNS; i++) scores[age][i] *= sum[i];
}

struct Block {
  Linear<WIDTH, WIDTH> query;  // scaled by 1 / sqrt(HEAD)
  Linear<WIDTH, 2 * WIDTH> key_value;
  Linear<WIDTH, WIDTH> mix;
  Linear<WIDTH, 2 * WIDTH> expand;
  Linear<2 * WIDTH, WIDTH> contract;
  Attention age_bias;  // repeated for each row

  APART void forward(Tile<WIDTH>& x, Activations& now, const Window& past) const {
    now.before_attention.forward(x);
    query.forward(now.before_attention.value, now.query);
    key_value.forward(now.before_attention.value, now.key_value);
    for (int row = 0; row < TILE; row++)
      std::memmove(past.at[row][0], now.key_value[row], sizeof(float[2 * WIDTH]));
    head_products(now.query, past, 0, now.attention);
    for (int age = 0; age < WINDOW; age++)
      for (int i = 0; i < TILE * HEADS; i++) now.attention[age][i] += age_bias[age][i];
    softmax_over_ages(now.attention);
    now.attended = {};
    add_weighted(now.attended, now.attention, past, WIDTH);
    mix.add_to(now.attended, x);

    now.before_expanding.forward(x);
    expand.forward(now.before_expanding.value, now.hidden);
    for (int i = 0; i < now.hidden.SIZE; i++) {
      now.gate.flat[i] = 1 / (1 + exponential(-now.hidden.flat[i]));
      now.hidden.flat[i] *= now.gate.flat[i];
    }
    contract.add_to(now.hidden, x);
  }

  // `d_past` gathers the gradient for `past`. Later steps have added theirs already.
  APART void backward(Tile<WIDTH>& d_x, const Activations& now, const Window& past,
                      const Window& d_past, Block* d) const {
    Tile<2 * WIDTH> d_hidden = {};
    contract.backward(now.hidden, d_x, d_hidden, d ? &d->contract : nullptr);
    for (int i = 0; i < d_hidden.SIZE; i++)
      d_hidden.flat[i] *= now.gate.flat[i] + now.hidden.flat[i] * (1 - now.gate.flat[i]);
    Tile<WIDTH> d_normed = {}, d_attended = {}, d_query = {};
    expand.backward(now.before_expanding.value, d_hidden, d_normed, d ? &d->expand : nullptr);
    now.before_expanding.backward(d_normed, d_x);

    mix.backward(now.attended, d_x, d_attended, d ? &d->mix : nullptr);
    Attention d_scores;
    head_products(d_attended, past, WIDTH, d_scores);
    spread(d_attended, now.attention, d_past, WIDTH);
    float mean[Attention::COLUMNS] = {};
    for (int age = 0; age < WINDOW; age++)
      for (int i = 0; i < Attention::COLUMNS; i++) mean[i] += now.attention[age][i] * d_scores[age][i];
    for (int age = 0; age < WINDOW; age++)
      for (int i = 0; i < Attention::COLUMNS; i++)
        d_scores[age][i] = now.attention[age][i] * (d_scores[age][i] - mean[i]);
    if (d) d->age_bias += d_scores;
    add_weighted(d_query, d_scores, past, 0);
    spread(now.query, d_scores, d_past, 0);
    d_normed = {};
    query.backward(now.before_attention.value, d_query, d_normed, d ? &d->query : nullptr);
    Tile<2 * WIDTH> d_now = {};
    for (int row = 0; row < TILE; row++) std::copy_n(d_past.at[row][0], 2 * WIDTH, d_now[row]);
    key_value.backward(now.before_attention.value, d_now, d_normed, d ? &d->key_value : nullptr);
    now.before_attention.backward(d_normed, d_x);
  }
};

// One step of one tile of rows.
struct Frame {
  Tile<INPUTS> token;
  Tile<LAGS * INPUTS> lagged;
  Activations layers[LAYERS];
  Tile<WIDTH> x;
  Tile<OUTPUTS> output;
};

struct Network {
  Linear<LAGS * INPUTS, OUTPUTS> linear;
  Linear<INPUTS, WIDTH> embed;
  Linear<WIDTH, OUTPUTS> head;
  Matrix<2, OUTPUTS> feedback;  // an output moves the token's state by its gain and its offset
  Block blocks[LAYERS];

  // `token(row, age)` and `past(layer, row, age)` point into the history.
  template <class Token, class Past>
  void forward(Frame& now, Token token, Past past) const {
    now.lagged = {};
    for (int row = 0; row < TILE; row++)
      for (int age = 0; age < LAGS; age++)
        std::copy_n(token(row, age), INPUTS, now.lagged[row] + age * INPUTS);
    embed.forward(now.token, now.x);
    for (int layer = 0; layer < LAYERS; layer++)
      blocks[layer].forward(now.x, now.layers[layer],
                            Window([&](int row, int age) { return past(layer, row, age); }));
    linear.forward(now.lagged, now.output);
    head.add_to(now.x, now.output);
  }

  // Adds to `d_token` and `d_past`, which point as `token` and `past` do, and to `d` if it is given.
  template <class Past, class TokenGradient, class PastGradient>
  void backward(const Frame& now, const Tile<OUTPUTS>& d_output, Past past, TokenGradient d_token,
                PastGradient d_past, Network* d) const {
    Tile<WIDTH> d_x = {};
    Tile<LAGS * INPUTS> d_lagged = {};
    Tile<INPUTS> d_now = {};
    head.backward(now.x, d_output, d_x, d ? &d->head : nullptr);
    linear.backward(now.lagged, d_output, d_lagged, d ? &d->linear : nullptr);
    for (int layer = LAYERS - 1; layer >= 0; layer--)
      blocks[layer].backward(
          d_x, now.layers[layer], Window([&](int row, int age) { return past(layer, row, age); }),
          Window([&](int row, int age) { return d_past(layer, row, age); }),
          d ? &d->blocks[layer] : nullptr);
    embed.backward(now.token, d_x, d_now, d ? &d->embed : nullptr);
    for (int row = 0; row < TILE; row++) {
      add_scaled<INPUTS>(d_token(row, 0), 1, d_now[row]);
      for (int age = 0; age < LAGS; age++)
        add_scaled<INPUTS>(d_token(row, age), 1, d_lagged[row] + age * INPUTS);
    }
  }
};

// The last tile fills up with copies of the last row.
inline int64_t row_of(int tile, int row, int batch) {
  return std::min(tile * TILE + row, batch - 1);
}
inline int tiles_of(int batch) { return (batch + TILE - 1) / TILE; }
// Before the first token, every layer sees that token repeated.
inline int64_t ago(int64_t time, int age) { return std::max<int64_t>(time - age, 0); }

// One tile's places in the rings of a cache, or in their gradients: the tokens', then each layer's.
struct Rings {
  float* const* rings;
  int64_t first, rows, clock[TILE];

  template <class Count>
  Rings(float* const* rings, int first, int rows, const Count* clocks)
      : rings(rings), first(first), rows(std::min(rows, TILE)) {
    for (int row = 0; row < TILE; row++) clock[row] = clocks[own(row)];
  }
  int own(int row) const { return std::min<int>(row, rows - 1); }  // as `row_of` fills a tile up
  int64_t slot(int row, int age, uint64_t size) const {
    return (first + own(row)) * size + ago(clock[row], age) % size;
  }
  float* token(int row, int age) const { return rings[0] + slot(row, age, LAGS) * INPUTS; }
  float* past(int layer, int row, int age) const {
    return rings[1 + layer] + slot(row, age, WINDOW) * 2 * WIDTH;
  }

  // The tile's step from the tokens `given(row, input)`. It stores them, their keys and values.
  template <class Given>
  void forward(const Network* network, Frame& now, Given given) const {
    now.token = {};
    for (int row = 0; row < TILE; row++) {
      for (int i = 0; i < INPUTS; i++) now.token[row][i] = given(own(row), i);
      std::copy_n(now.token[row], INPUTS, token(row, 0));
    }
    network->forward(
        now, [&](int row, int age) { return token(row, age); },
        [&](int layer, int row, int age) {
          if (row == 0 && age == 0) {
            const float* next_tile = rings[1 + layer] + (first + TILE) * WINDOW * 2 * WIDTH;
            upcoming = {next_tile, next_tile + TILE * WINDOW * 2 * WIDTH};
          }
          return past(layer, row, age);
        });
  }
};

extern "C" {

int frame_floats() { return sizeof(Frame) / sizeof(float); }

// One streaming step, as `Dynamics.step` takes it. The rings are those of its cache.
void step(int threads, int batch, const Network* network, const float* tokens, const int64_t* clock,
          float* outputs, float** rings) {
#pragma omp parallel num_threads(threads)
  {
    auto now = std::make_unique<Frame>();
#pragma omp for schedule(guided)
    for (int first = 0; first < batch; first += TILE) {
      Rings cache(rings, first, batch - first, clock + first);
      cache.forward(network, *now, [&](int row, int i) { return tokens[(cache.first + row) * INPUTS + i]; });
      for (int row = 0; row < cache.rows; row++)
        std::copy_n(now->output[row], OUTPUTS, outputs + (cache.first + row) * OUTPUTS);
    }
  }
}

// The same for `rowwise`, whose tokens (INPUTS, lanes) and outputs (OUTPUTS, lanes) have a row in
// each lane. `tables` holds the network, and then the rings. Each tile keeps one of the `frames`.
void step_rows(float* const* tables, int first, int rows, int lanes, Frame* frames,
               const int32_t* clock, const float* tokens, float* outputs) {
  std::fill_n(outputs, OUTPUTS * lanes, 0.f);
  for (int lane = 0; lane < rows; lane += TILE, frames++) {
    Rings cache(tables + 1, first + lane, rows - lane, clock + lane);
    auto given = [&](int row, int i) { return tokens[i * lanes + lane + row]; };
    cache.forward((const Network*)tables[0], *frames, given);
    for (int i = 0; i < OUTPUTS; i++)
      for (int row = 0; row < TILE; row++) outputs[i * lanes + lane + row] = frames->output[row][i];
  }
}

// Straight after `step_rows`. In `tables`, the gradients for the rings follow the rings, and it
// turns them into those for the rings before that step.
void step_rows_backward(float* const* tables, int first, int rows, int lanes, const Frame* frames,
                        const int32_t* clock, const float* d_outputs, float* d_tokens) {
  std::fill_n(d_tokens, INPUTS * lanes, 0.f);
  for (int lane = 0; lane < rows; lane += TILE, frames++) {
    Rings cache(tables + 1, first + lane, rows - lane, clock + lane), d_cache = cache;
    d_cache.rings += 1 + LAYERS;
    float spare[std::max(INPUTS, 2 * WIDTH)] = {};  // for the rows that fill up the last tile
    Tile<OUTPUTS> d_output = {};
    for (int row = 0; row < cache.rows; row++)
      for (int i = 0; i < OUTPUTS; i++) d_output[row][i] = d_outputs[i * lanes + lane + row];
    ((const Network*)tables[0])->backward(
        *frames, d_output, [&](int layer, int row, int age) { return cache.past(layer, row, age); },
        [&](int row, int age) { return row < cache.rows ? d_cache.token(row, age) : spare; },
        [&](int layer, int row, int age) {
          return row < cache.rows ? d_cache.past(layer, row, age) : spare;
        },
        nullptr);
    for (int row = 0; row < cache.rows; row++) {  // what the step overwrote had no effect
      for (int i = 0; i < INPUTS; i++) d_tokens[i * lanes + lane + row] = d_cache.token(row, 0)[i];
      std::fill_n(d_cache.token(row, 0), INPUTS, 0.f);
      for (int layer = 0; layer < LAYERS; layer++)
        std::fill_n(d_cache.past(layer, row, 0), 2 * WIDTH, 0.f);
    }
  }
}

// Tokens (batch, steps, INPUTS) to outputs (batch, steps, OUTPUTS). After the `known` first tokens,
// their state is the network's own. A `tape` of (tiles, steps) frames is filled if it is given.
void unroll(int threads, int batch, int steps, int known, const Network* network,
            const float* tokens, float* outputs, Frame* tape) {
  constexpr int RECENT = std::max({WINDOW, LAGS, 2});
#pragma omp parallel num_threads(threads)
  {
    std::vector<Frame> recent(tape ? 0 : RECENT);
#pragma omp for schedule(dynamic)
    for (int tile = 0; tile < tiles_of(batch); tile++)
      for (int time = 0; time < steps; time++) {
        auto frame = [&](int age) -> Frame& {
          int64_t then = ago(time, age);
          return tape ? tape[int64_t(tile) * steps + then] : recent[then % RECENT];
        };
        auto place = [&](int row) { return row_of(tile, row, batch) * steps + time; };
        Frame &now = frame(0), &last = frame(1);
        if (tape) upcoming = {(float*)(&now + 1), (float*)(&now + 2)};
        now.token = {};
        for (int row = 0; row < TILE; row++) {
          std::copy_n(tokens + place(row) * INPUTS, INPUTS, now.token[row]);
          for (int i = 0; time >= known && i < OUTPUTS; i++) {
            float change = last.output[row][i] * network->feedback[0][i] + network->feedback[1][i];
            now.token[row][i] = last.token[row][i] + change;
          }
        }
        network->forward(
            now, [&](int row, int age) { return frame(age).token[row]; },
            [&](int layer, int row, int age) { return frame(age).layers[layer].key_value[row]; });
        for (int row = 0; row < TILE; row++)
          std::copy_n(now.output[row], OUTPUTS, outputs + place(row) * OUTPUTS);
      }
  }
}

// Each tile adds to a gradient of its own, so their sum does not depend on the threads.
void unroll_backward(int threads, int batch, int steps, int known, const Network* network,
                     const Frame* tape, const float* d_outputs, Network* d_networks) {
  struct Gradients {
    Tile<INPUTS> token;
    Tile<2 * WIDTH> key_value[LAYERS];
  };
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int tile = 0; tile < tiles_of(batch); tile++) {
    const Frame* frames = tape + int64_t(tile) * steps;
    std::vector<Gradients> d_frames(steps + 1);
    for (int time = steps - 1; time >= 0; time--) {
      const Frame& now = frames[time];
      if (time) upcoming = {(const float*)(&now - 1), (const float*)&now};
      Tile<OUTPUTS> d_output = {};
      for (int row = 0; row < TILE && tile * TILE + row < batch; row++) {
        int64_t place = row_of(tile, row, batch) * steps + time;
        std::copy_n(d_outputs + place * OUTPUTS, OUTPUTS, d_output[row]);
        for (int i = 0; time + 1 >= known && i < OUTPUTS; i++) {
          float d_next = d_frames[time + 1].token[row][i];
          d_output[row][i] += d_next * network->feedback[0][i];
          d_frames[time].token[row][i] += d_next;
        }
      }
      auto then = [&](int age) { return ago(time, age); };
      network->backward(
          now, d_output,
          [&](int layer, int row, int age) { return frames[then(age)].layers[layer].key_value[row]; },
          [&](int row, int age) { return d_frames[then(age)].token[row]; },
          [&](int layer, int row, int age) { return d_frames[then(age)].key_value[layer][row]; },
          d_networks + tile);
    }
  }
}
}
