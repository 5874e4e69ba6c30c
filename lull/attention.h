// Attention, and what goes with it. Queries, keys and values are [..., heads, time, width].
#pragma once

#include <cstdint>
#include <optional>

#include "lull/tensor.h"

namespace lull {

struct AttentionOptions {
  bool causal = false;  // The last query lines up with the last key, as a key-value cache needs.
  // Broadcasts to [..., heads, queries, keys]. True attends; floats are added to the scores.
  Tensor mask;
  std::optional<double> scale;  // 1 / sqrt(width) by default.
  double dropout = 0;           // Of the weights, after the softmax.
  // Integers for the first axes, such as [batch]. Each row sees only its keys in [start, length).
  Tensor lengths, starts;
  // A query sees only keys that are fewer than so many positions from its own. 0: all.
  int64_t window = 0;
  double soft_cap = 0;  // Scores become cap * tanh(score / cap), before the mask. 0: none.
};
// softmax(q k^T * scale) v, a block of scores at a time. Leading axes broadcast. With fewer heads
// than q, each head of k and v serves a run of q's. A fully masked row gives zeros.
// Only a soft cap, a gradient for the mask, and second derivatives, store all the scores.
Tensor attention(Input q, Input k, Input v, AttentionOptions options = {});

struct KeysAndValues {
  Tensor keys, values;
};
// The keys and values of the positions so far, for decoding. A copy goes its own way.
class KeyValueCache {
 public:
  // Adds positions, and returns those of all positions. Once the earlier results are dropped this
  // writes in place, and so costs only as much as the new positions do. In the body of a loop, a
  // branch or vmap, which is called only once, it needs a cache or a copy that was made there.
  KeysAndValues append(Input keys, Input values);
  // Keeps only the first positions. It does not undo an error in a later one: to be able to, append
  // to a copy.
  void truncate(int64_t size, Location = Location::current());
  // Those of all positions. They are undefined until the first append.
  KeysAndValues read(Location = Location::current()) const;
  // Keeps those elements of the first axis, in that order, as a beam search does. They may repeat.
  void reorder(Input rows);
  // Makes room for so many positions when it next grows, so that one plan serves until then.
  void reserve(int64_t size, Location = Location::current());
  // The number of positions.
  int64_t size() const { return size_; }

 private:
  // The body of a loop or vmap in which this object was made or copied, if any.
  struct Home {
    Home();
    Home(const Home&) : Home() {}
    Home& operator=(const Home&) { return *this; }  // NOLINT(bugprone-unhandled-self-assignment)

    uint64_t body;
  };

  Home home_;
  KeysAndValues room_;
  int64_t size_ = 0, reserved_ = 0;
};

struct RotaryOptions {
  int64_t offset = 0;  // The position of the first row, such as a cache's size.
  double base = 10000;
  // Whether neighbours pair up, as in GPT-J. If not, the two halves do, as in Hugging Face's Llama.
  bool interleaved = false;
  // Each row's position, to which the offset is added. They broadcast to [..., time], so with
  // heads they are [batch, 1, time].
  Tensor positions;
  // [width / 2], in place of the powers of the base, for a model that scales those.
  Tensor frequencies;
};
// Rotary position embedding: turns pair i at position t by t * base^(-2 i / width). x is
// [..., time, width], with an even width.
Tensor rotary_embedding(Input x, RotaryOptions options = {});

}  // namespace lull
