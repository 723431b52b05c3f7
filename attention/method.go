package attention

import (
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A Method is a way to choose the pairs that are kept.
type Method int

// The first four methods build coresets and are our own derivation. The others
// are the baselines to compare them with.
const (
	// Refit chooses keys greedily, and fits their weights and new values to the
	// output of all the pairs. It has the lowest error.
	Refit Method = iota

	// Subset is Refit with the original values, for rows that are shared or quantized.
	Subset

	// Herding gives all kept pairs one weight, for engines that have no bias per
	// key. It takes unweighted input and no probes, and cannot run in a cache.
	Herding

	// Halving is like Herding, but splits the pairs into balanced halves again
	// and again, so their number must be the size times a power of two.
	Halving

	// Uniform keeps a random sample, weighted by how many pairs each stands for.
	Uniform

	// TopAttention keeps the keys that the probes attend to most.
	TopAttention

	// SinkRecent keeps the first four tokens and the newest, as StreamingLLM does.
	// It and the next two run only in a [CompressedCache].
	SinkRecent

	// HeavyHitters gives half the budget to the newest tokens, and the rest to
	// those that have received the most attention, as H2O does.
	HeavyHitters

	// ObservationWindow keeps the newest 16 tokens, and the runs of five that
	// those attended to most, as SnapKV does.
	ObservationWindow
)

// String returns a name such as "refit" or "sink_recent".
func (m Method) String() string {
	return option.Name(m, "refit", "subset", "herding", "halving", "uniform", "top_attention", "sink_recent", "heavy_hitters", "observation_window")
}

// checkEnum requires one of the constants up to last.
func checkEnum[Enum ~int](name string, value, last Enum) error {
	return check.Within(pkg, name, int(value), 0, int(last))
}
