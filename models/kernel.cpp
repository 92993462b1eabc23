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

template <int IN, int OUT>
struct Linear {
  Matrix<IN, OUT> weight;
  Matrix<OUT, IN> transposed;
  Matrix<1, OUT> bias;

  void forward(const Tile<IN>& x, Tile<OUT>& y) const {
    multiply(y, [&](int) { return bias[0]; }, [&](int m, int k) { return x[m][k]; }, weight);
  }
  void add_to(const Tile<IN>& x, Tile<OUT>& y) const {  // for layers with no bias
    multiply(y, [&](int m) { return y[m]; }, [&](int m, int k) { return x[m][k]; }, weight);
  }
  // Adds to d_x and, unless the weights are frozen and it is null, to d_this.
  void backward(const Tile<IN>& x, const Tile<OUT>& d_y, Tile<IN>& d_x, Linear* d_this) const {
    auto so_far = [](auto& sum) { return [&](int m) { return sum[m]; }; };
    multiply(d_x, so_far(d_x), [&](int m, int k) { return d_y[m][k]; }, transposed);
    if (!d_this) return;
    multiply(d_this->weight, so_far(d_this->weight), [&](int m, int k) { return x[k][m]; }, d_y);
    for (int row = 0; row < TILE; row++) add_scaled<OUT>(d_this->bias[0], 1, d_y[row]);
  }
};

struct Normed {
  Tile<WIDTH> value;
  float scale[TILE];

  void forward(const Tile<WIDTH>& x) {
    for (int row = 0; row < TILE; row++) scale[row] = dot<WIDTH>(x[row], x[row]);
    for (float& s : scale) s = 1 / std::sqrt(s / WIDTH + 1e-5f);
    for (int row = 0; row < TILE; row++)
      for (int i = 0; i < x.COLUMNS; i++) value[row][i] = x[row][i] * scale[row];
  }
  void backward(const Tile<WIDTH>& d_value, Tile<WIDTH>& d_x) const {
    for (int row = 0; row < TILE; row++) {
      float along = dot<WIDTH>(d_value[row], value[row]) / WIDTH;
      add_scaled<WIDTH>(d_x[row], scale[row], d_value[row]);
      add_scaled<WIDTH>(d_x[row], -scale[row] * along, value[row]);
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

template <class Visit>
inline void each_head_and_age(Visit visit) {
  for (int row = 0; row < TILE; row++)
    for (int age = 0; age < WINDOW; age++)
      for (int head = 0; head < HEADS; head++) visit(row, head, age, row * HEADS + head);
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

// `past(row, age)` points to a row's keys and values of that many steps ago.
struct Block {
  Linear<WIDTH, WIDTH> query;  // scaled by 1 / sqrt(HEAD)
  Linear<WIDTH, 2 * WIDTH> key_value;
  Linear<WIDTH, WIDTH> mix;
  Linear<WIDTH, 2 * WIDTH> expand;
  Linear<2 * WIDTH, WIDTH> contract;
  Matrix<HEADS, WINDOW> age_bias;

  template <class Past>
  void forward(Tile<WIDTH>& x, Activations& now, Past past) const {
    now.before_attention.forward(x);
    query.forward(now.before_attention.value, now.query);
    key_value.forward(now.before_attention.value, now.key_value);
    const float* seen[TILE][WINDOW];
    for (int row = 0; row < TILE; row++) {
      std::memmove(past(row, 0), now.key_value[row], sizeof(float[2 * WIDTH]));
      for (int age = 0; age < WINDOW; age++) seen[row][age] = past(row, age);
    }
    now.attention = {};
    each_head_and_age([&](int row, int head, int age, int column) {
      float score = dot<HEAD>(now.query[row] + head * HEAD, seen[row][age] + head * HEAD);
      now.attention[age][column] = score + age_bias[head][age];
    });
    softmax_over_ages(now.attention);
    now.attended = {};
    each_head_and_age([&](int row, int head, int age, int column) {
      const float* value = seen[row][age] + WIDTH + head * HEAD;
      add_scaled<HEAD>(now.attended[row] + head * HEAD, now.attention[age][column], value);
    });
    mix.add_to(now.attended, x);

    now.before_expanding.forward(x);
    expand.forward(now.before_expanding.value, now.hidden);
    for (int i = 0; i < now.hidden.SIZE; i++) {
      now.gate.flat[i] = 1 / (1 + exponential(-now.hidden.flat[i]));
      now.hidden.flat[i] *= now.gate.flat[i];
    }
    contract.add_to(now.hidden, x);
  }

  // `d_past(row, age)` gathers the gradient for `past`. Later steps have added theirs already.
  template <class Past, class PastGradient>
  void backward(Tile<WIDTH>& d_x, const Activations& now, Past past, PastGradient d_past,
                Block* d) const {
    Tile<2 * WIDTH> d_hidden = {};
    contract.backward(now.hidden, d_x, d_hidden, d ? &d->contract : nullptr);
    for (int i = 0; i < d_hidden.SIZE; i++)
      d_hidden.flat[i] *= now.gate.flat[i] + now.hidden.flat[i] * (1 - now.gate.flat[i]);
    Tile<WIDTH> d_normed = {}, d_attended = {}, d_query = {};
    expand.backward(now.before_expanding.value, d_hidden, d_normed, d ? &d->expand : nullptr);
    now.before_expanding.backward(d_normed, d_x);

    mix.backward(now.attended, d_x, d_attended, d ? &d->mix : nullptr);
    Attention d_attention;
    float mean[TILE * HEADS] = {};
    each_head_and_age([&](int row, int head, int age, int column) {
      const float *d_head = d_attended[row] + head * HEAD, weight = now.attention[age][column];
      d_attention[age][column] = dot<HEAD>(d_head, past(row, age) + WIDTH + head * HEAD);
      mean[column] += weight * d_attention[age][column];
      add_scaled<HEAD>(d_past(row, age) + WIDTH + head * HEAD, weight, d_head);
    });
    each_head_and_age([&](int row, int head, int age, int column) {
      float d_score = now.attention[age][column] * (d_attention[age][column] - mean[column]);
      if (d) d->age_bias[head][age] += d_score;
      add_scaled<HEAD>(d_query[row] + head * HEAD, d_score, past(row, age) + head * HEAD);
      add_scaled<HEAD>(d_past(row, age) + head * HEAD, d_score, now.query[row] + head * HEAD);
    });
    d_normed = {};
    query.backward(now.before_attention.value, d_query, d_normed, d ? &d->query : nullptr);
    Tile<2 * WIDTH> d_now = {};
    for (int row = 0; row < TILE; row++) std::copy_n(d_past(row, 0), 2 * WIDTH, d_now[row]);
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
                            [&](int row, int age) { return past(layer, row, age); });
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
          d_x, now.layers[layer], [&](int row, int age) { return past(layer, row, age); },
          [&](int row, int age) { return d_past(layer, row, age); },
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
  float** rings;
  const int64_t* clock;
  int tile, batch;

  int64_t slot(int row, int age, uint64_t size) const {
    return row_of(tile, row, batch) * size + ago(clock[row_of(tile, row, batch)], age) % size;
  }
  float* token(int row, int age) const { return rings[0] + slot(row, age, LAGS) * INPUTS; }
  float* past(int layer, int row, int age) const {
    return rings[1 + layer] + slot(row, age, WINDOW) * 2 * WIDTH;
  }
  // The tile's step from its newest tokens. It stores their keys and values.
  void forward(const Network* network, Frame& now) const {
    for (int row = 0; row < TILE; row++) std::copy_n(token(row, 0), INPUTS, now.token[row]);
    network->forward(
        now, [&](int row, int age) { return token(row, age); },
        [&](int layer, int row, int age) {
          if (row == 0 && age == 0) {
            const float* next_tile = rings[1 + layer] + (tile + 1L) * TILE * WINDOW * 2 * WIDTH;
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
    for (int tile = 0; tile < tiles_of(batch); tile++) {
      Rings cache{rings, clock, tile, batch};
      for (int row = 0; row < TILE; row++)
        std::copy_n(tokens + row_of(tile, row, batch) * INPUTS, INPUTS, cache.token(row, 0));
      cache.forward(network, *now);
      for (int row = 0; row < TILE; row++)
        std::copy_n(now->output[row], OUTPUTS, outputs + row_of(tile, row, batch) * OUTPUTS);
    }
  }
}

// Takes the rings as `step` left them, and turns `d_rings` from their gradient into that of the
// rings before it. Doing the step again is quicker than fetching its activations from memory.
void step_backward(int threads, int batch, const Network* network, const int64_t* clock,
                   float** rings, const float* d_outputs, float* d_tokens, float** d_rings) {
#pragma omp parallel num_threads(threads)
  {
    auto now = std::make_unique<Frame>();
#pragma omp for schedule(guided)
    for (int tile = 0; tile < tiles_of(batch); tile++) {
      Rings cache{rings, clock, tile, batch}, d_cache{d_rings, clock, tile, batch};
      int first = tile * TILE, rows = std::min(TILE, batch - first);
      float spare[std::max(INPUTS, 2 * WIDTH)] = {};  // for the rows that fill up the last tile
      Tile<OUTPUTS> d_output = {};
      for (int row = 0; row < rows; row++)
        std::copy_n(d_outputs + int64_t(first + row) * OUTPUTS, OUTPUTS, d_output[row]);
      cache.forward(network, *now);
      network->backward(
          *now, d_output, [&](int layer, int row, int age) { return cache.past(layer, row, age); },
          [&](int row, int age) { return row < rows ? d_cache.token(row, age) : spare; },
          [&](int layer, int row, int age) {
            return row < rows ? d_cache.past(layer, row, age) : spare;
          },
          nullptr);
      for (int row = 0; row < rows; row++) {  // what the step overwrote had no effect
        std::copy_n(d_cache.token(row, 0), INPUTS, d_tokens + int64_t(first + row) * INPUTS);
        std::fill_n(d_cache.token(row, 0), INPUTS, 0.f);
        for (int layer = 0; layer < LAYERS; layer++)
          std::fill_n(d_cache.past(layer, row, 0), 2 * WIDTH, 0.f);
      }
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
