// Package attention computes transformer attention on the CPU, exactly or with
// less time and memory, and says what an approximation costs.
//
// All of it works on a [Tensor], which views your own float32 or float64 slice
// in place as heads × tokens × width.
//
// # Attending exactly
//
// [Exact] is tiled softmax attention with masks, windows, grouped heads and
// weighted keys. [Merge] joins results over separate keys, and [Rotate] applies
// a rotary embedding. A [Layer] adds the projections around them.
//
// # Decoding with a smaller cache
//
// Every [Cache] has the same Step, so trying another is a change of one line:
//
//   - [ExactCache] keeps everything.
//   - [CompressedCache] keeps a budget of weighted entries, fitted to recent
//     queries. It also has the usual eviction rules, to compare with.
//   - [HybridCache] keeps a few slots and a linear state, in fixed memory.
//   - [QuantizedCache] keeps every token in 2 to 8 bits. [Kurtosis] shows which
//     tensors will suffer, and [PropagateKurtosis] and [ResidualCumulants] why.
//
// # Attending many times to one large memory
//
// [Compress] replaces its pairs by a small weighted [Coreset], and a
// [CoresetStream] does so in linear time. [CompressWithin] finds a size that
// meets a tolerance, with a [Certificate] that covers every query up to a norm.
// Heads of real models are beyond the certificate's reach; [Coreset.Validate]
// bounds their error from held-out queries.
//
// # Other kinds of attention
//
// [MiTA] is linear-time attention for encoders and images. [Linear] runs the
// gated delta rule and gated accumulation, with [ShortConv] before them.
// [VirtualLayer] runs virtual head attention and folds it into a plain layer.
//
// # Sizing a model
//
// [Model.Account] counts bytes and operations. A [Roofline] predicts the time of
// a [Design], learns from timings, and searches among designs.
//
// # Sources
//
// The published form of MiTA, the linear recurrences, the virtual layer and the
// eviction baselines follow their authors' papers or code. The coreset algorithms
// and their certificate, the compressing cache, MiTA's tail mode, the hybrid
// cache's routing and calibration, and the roofline's fit are our own derivations,
// with no outside review. Their quality was measured on small models only, with
// heads of width 8 and 15.
package attention
