package privacy

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/internal/testenv"
)

func TestBlockTableMatchesMpmath(t *testing.T) {
	reference := testenv.JSON[struct {
		Thresholds map[int]string `json:"thresholds_hex"`
	}](t, "testdata/sampler.json")
	table := sharedBlockTable()
	for j, want := range reference.Thresholds {
		if got := fmt.Sprintf("%016x%016x", table.high[j], table.low[j]); got != want {
			t.Errorf("entry %d is %s, want %s", j, got, want)
		}
	}
}

// Ties decide the far tail, which no sample reaches, so they are tried directly.
func TestBlockSearchAtEveryEntry(t *testing.T) {
	table, s := sharedBlockTable(), newSampler(seeded(1))
	wide := func(high, low uint64) *big.Int {
		x := new(big.Int).SetUint64(high)
		return x.Lsh(x, 64).Add(x, new(big.Int).SetUint64(low))
	}
	var entries []*big.Int
	for j := range blocks - 1 {
		entries = append(entries, wide(table.high[j], table.low[j]))
	}
	want := func(high, low uint64) uint64 {
		uniform := wide(high, low)
		if j := slices.IndexFunc(entries, func(entry *big.Int) bool { return entry.Cmp(uniform) > 0 }); j >= 0 {
			return uint64(j)
		}
		return blocks - 1
	}
	for j, high := range table.high {
		for _, word := range []uint64{high - 1, high, high + 1, uint64(j) << (64 - guideBits)} {
			peek := *s.bits
			if got, want := s.block(word), want(word, peek.Uint64()); got != want {
				t.Fatalf("word %x gives block %d, want %d", word, got, want)
			}
		}
		first := uint64(slices.Index(table.high[:], high))
		for _, low := range []uint64{table.low[j] - 1, table.low[j], math.MaxUint64} {
			if got, want := table.breakTie(first, high, low), want(high, low); got != want {
				t.Fatalf("words %x %x give block %d, want %d", high, low, got, want)
			}
		}
	}
}

func wantFit(t *testing.T, what string, observed, expected []float64) {
	t.Helper()
	p := distuv.ChiSquared{K: float64(len(observed) - 1)}.Survival(stat.ChiSquare(observed, expected))
	if !(p > 1e-6 && p < 1-1e-6) {
		t.Errorf("%s: the chi-squared test has p = %v", what, p)
	}
}

func TestSamplerMomentsTailsAndLowBits(t *testing.T) {
	z := make([]int64, effort(1<<21))
	newSampler(seeded(1)).fill(z)
	n := float64(len(z))
	var moments, beyond [5]float64
	bins, residues, odd := make([]float64, 1024), make([]float64, 1024), 0.0
	for _, draw := range z {
		x, power := float64(draw)/noiseScale, 1.0
		for k := range moments {
			moments[k] += power / n
			power *= x
			if math.Abs(x) > float64(k) {
				beyond[k]++
			}
		}
		bins[int(1024*distuv.UnitNormal.CDF(x))]++
		residues[draw&1023]++
		odd += float64(draw & 1)
	}
	for k := 1; k <= 4; k++ {
		want, variance := []float64{0, 1, 0, 3}[k-1], []float64{1, 2, 15, 96}[k-1]
		wantWithin(t, fmt.Sprint("moment ", k), moments[k], want, 6*math.Sqrt(variance/n))
		expected := 2 * n * distuv.UnitNormal.CDF(-float64(k))
		wantWithin(t, fmt.Sprint("the count beyond ", k), beyond[k], expected, 6*math.Sqrt(expected))
	}
	wantWithin(t, "the count of odd draws", odd, n/2, 3*math.Sqrt(n))
	even := slices.Repeat([]float64{n / 1024}, 1024)
	wantFit(t, "bins", bins, even)
	wantFit(t, "low bits", residues, even)
}

func TestEveryPointAtASmallScale(t *testing.T) {
	const scale, edge = 1 << 8, 900 // the points from the edge on share a bin
	z := make([]int64, effort(1<<23))
	newSampler(seeded(1)).fillAtScale(z, 8)
	observed, expected := make([]float64, 2*edge+1), make([]float64, 2*edge+1)
	bin := func(point int64) int64 { return min(max(point, -edge), edge) + edge }
	for _, point := range z {
		observed[bin(point)]++
	}
	for point := int64(-16 * scale); point <= 16*scale; point++ {
		expected[bin(point)] += float64(len(z)) * distuv.Normal{Sigma: scale}.Prob(float64(point))
	}
	wantFit(t, "points", observed, expected)
	for i := range observed {
		wantWithin(t, fmt.Sprint("the count of ", i-edge), observed[i], expected[i], 6*math.Sqrt(expected[i]))
	}
}

// Without the rejection step the density would be flat in each block. That moves
// no bin by much, but it moves the mean offset within the blocks.
func TestDensityFallsWithinBlocks(t *testing.T) {
	z := make([]int64, effort(1<<22))
	newSampler(seeded(1)).fill(z)
	got, want := 0.0, 0.0
	for _, draw := range z {
		position := math.Abs(float64(draw)) / (noiseScale / 64)
		block := math.Floor(position)
		got += (block + 0.5) / 64 * (position - block - 0.5)
		want -= (block + 0.5) / 64 * (block + 0.5) / (64 * 64) / 12
	}
	wantWithin(t, "the weighted offset", got, want, 6*math.Sqrt(float64(len(z))/12))
}

func TestAcceptanceCoin(t *testing.T) {
	const n = 1 << 18
	s := newSampler(seeded(1))
	for _, a := range []float64{0.01, 0.25, 0.9} {
		threshold, accepted := uint64(a*0x1p63)<<1, 0.0
		for range n {
			if s.bits.Uint64() >= threshold || s.acceptAfterFirst(threshold) {
				accepted++
			}
		}
		p := math.Exp(-a)
		wantWithin(t, fmt.Sprint("the rate at ", a), accepted/n, p, 6*math.Sqrt(p*(1-p)/n))
	}
}

func TestNoiseIsUncorrelated(t *testing.T) {
	const n = 20_000
	noise := func(opts Options) []float64 {
		opts.Horizon = 1
		return must(must(NewVectorSum(usual, n+1, 1, &opts)).EndStep(nil)).Total
	}
	shared, first := seeded(1), noise(Options{})
	for name, pair := range map[string][2][]float64{
		"coordinates":              {first, first[1:]},
		"mechanisms":               {first, noise(Options{})},
		"mechanisms of one source": {noise(Options{InsecureSrc: shared}), noise(Options{InsecureSrc: shared})},
	} {
		wantWithin(t, "the correlation of "+name, stat.Correlation(pair[0][:n], pair[1][:n], nil), 0, 6/math.Sqrt(n))
	}
	if !slices.Equal(noise(Options{InsecureSrc: seeded(2)}), noise(Options{InsecureSrc: seeded(2)})) {
		t.Error("one seed gave two kinds of noise")
	}
}
