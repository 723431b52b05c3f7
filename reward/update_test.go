package reward

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type updateReference struct {
	Before [][]uint16
	Cases  []struct {
		After    [][]uint16
		Expected struct {
			Sparsity  float64
			Shift     float64   `json:"spectral_shift"`
			Left      []float64 `json:"left_angles"`
			Right     []float64 `json:"right_angles"`
			Principal float64   `json:"principal_overlap"`
			Low       float64   `json:"low_magnitude_overlap"`
			Energy    float64   `json:"principal_energy"`
		}
	}
	Rounding struct {
		Float32  []uint32 `json:"float32_bits"`
		BFloat16 []uint16 `json:"bfloat16_bits"`
	}
}

func TestUpdateReference(t *testing.T) {
	reference, opts := testenv.JSON[updateReference](t, "testdata/updates.json"), &UpdateOptions{Rank: new(4)}
	singles := func(rows [][]uint16) (weights []float32) {
		for _, half := range slices.Concat(rows...) {
			weights = append(weights, math.Float32frombits(uint32(half)<<16))
		}
		return weights
	}
	order := seeded(1).Perm(40)
	for _, c := range reference.Cases {
		for _, res := range []*UpdateResult{
			must(UpdateGeometry(t.Context(), slices.Concat(reference.Before...), slices.Concat(c.After...), 24, opts)),
			must(UpdateGeometry(t.Context(), singles(pick(reference.Before, order)), singles(pick(c.After, order)), 24, opts)),
		} {
			want := c.Expected
			near(t, "sparsity", res.Sparsity, want.Sparsity, 1e-12)
			near(t, "the spectral shift", res.SpectralShift.Value, want.Shift, 1e-12)
			near(t, "the angles' error", floats.Distance(slices.Concat(res.LeftAngles, res.RightAngles), slices.Concat(want.Left, want.Right), 1), 0, 1e-10)
			near(t, "the principal overlap", res.PrincipalOverlap.Value, want.Principal, 1e-12)
			near(t, "the principal energy", res.PrincipalEnergy.Value, want.Energy, 1e-10)
		}
		near(t, "the low-magnitude overlap", must(UpdateGeometry(t.Context(), singles(reference.Before), singles(c.After), 24, opts)).LowMagnitudeOverlap.Value, c.Expected.Low, 1e-12)
	}
	for i, word := range reference.Rounding.Float32 {
		same(t, "a rounding", RoundBFloat16(math.Float32frombits(word)), reference.Rounding.BFloat16[i])
	}
	for _, word := range []uint32{0x7f800001, 0xffffffff} {
		same(t, "NaN staying NaN", RoundBFloat16(math.Float32frombits(word))&0x7fff > 0x7f80, true)
	}
}

func orthonormalColumns(rng *rand.Rand, rows, cols int) *mat.Dense {
	var qr mat.QR
	var q mat.Dense
	qr.Factorize(normals(rng, rows, cols))
	qr.QTo(&q)
	return mat.DenseCopyOf(q.Slice(0, rows, 0, cols))
}

// harmonic returns the matrix with these singular vectors and the values 1, 1/2, 1/3, ….
func harmonic(left, right *mat.Dense) []float64 {
	var scaled, product mat.Dense
	scaled.Apply(func(_, j int, x float64) float64 { return x / float64(j+1) }, left)
	product.Mul(&scaled, right.T())
	return product.RawMatrix().Data
}

func TestTinyAngleSurvives(t *testing.T) {
	left, right := orthonormalColumns(seeded(1), 30, 12), orthonormalColumns(seeded(2), 12, 12)
	before := harmonic(left, right)
	for i := range 30 {
		row := left.RawRowView(i)
		row[1], row[7] = row[1]+1e-10*row[7], row[7]-1e-10*row[1]
	}
	res := must(UpdateGeometry(t.Context(), before, harmonic(left, right), 12, &UpdateOptions{Rank: new(3)}))
	near(t, "the angles' error", floats.Distance(slices.Concat(res.LeftAngles, res.RightAngles), []float64{0, 0, 1e-10, 0, 0, 0}, 1), 0, 1e-13)
}

func TestRightAngle(t *testing.T) {
	diagonal := func(values ...float64) []float64 {
		return mat.DenseCopyOf(mat.NewDiagDense(5, values)).RawMatrix().Data
	}
	res := must(UpdateGeometry(t.Context(), diagonal(3, 2, 1, 0, 0), diagonal(3, 2, 0, 0, 1), 5, &UpdateOptions{Rank: new(3)}))
	near(t, "the angles' error", floats.Distance(res.LeftAngles, []float64{0, 0, math.Pi / 2}, 1), 0, 1e-12)
	matches(t, "the control, with most weights 0", res.PrincipalControl, nil, 0)
	same(t, "the warnings of a tie", must(UpdateGeometry(t.Context(), diagonal(3, 2, 2, 0, 0), diagonal(3, 2, 0, 0, 1), 5, &UpdateOptions{Rank: new(2)})).Warnings, []Warning{SmallSpectralGap})
}

func TestPerturbationBounds(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rng, rows, cols := seeded(rapid.Int().Draw(rt, "seed")), rapid.IntRange(2, 12).Draw(rt, "rows"), rapid.IntRange(2, 12).Draw(rt, "cols")
		before, change, scale := normals(rng, rows, cols), normals(rng, rows, cols), math.Pow10(rapid.IntRange(-200, 90).Draw(rt, "scale"))
		before.Scale(scale, before)
		change.Scale(scale*math.Pow10(-rng.IntN(5)), change)
		var svd mat.SVD
		svd.Factorize(change, mat.SVDNone)
		change.Add(change, before)
		res := must(UpdateGeometry(t.Context(), before.RawMatrix().Data, change.RawMatrix().Data, cols, &UpdateOptions{Rank: new(1 + rng.IntN(min(rows, cols)-1))}))
		norm, gap := svd.Values(nil)[0], res.SpectralGap.Value
		if sine := math.Sin(slices.Max(append(res.LeftAngles, res.RightAngles...))); res.SpectralShift.Value > res.RelativeNorm.Value || norm < gap && sine > norm/(gap-norm) {
			rt.Errorf("a change of norm %g gives %s", norm, must(json.Marshal(res)))
		}
	})
}

// An update that is only rounded noise must match its own control, at any precision.
func TestRoundingControl(t *testing.T) {
	rng := seeded(1)
	weights := harmonic(orthonormalColumns(rng, 256, 128), orthonormalColumns(rng, 128, 128))
	for i, x := range weights {
		weights[i] = float64(math.Float32frombits(uint32(RoundBFloat16(float32(x))) << 16))
	}
	noisy := func() []float64 {
		noise := normals(rng, 256, 128).RawMatrix().Data
		return floats.AddScaledTo(noise, weights, 1e-3*floats.Norm(weights, 2)/floats.Norm(noise, 2), noise)
	}
	halves := func(weights []float64) (rounded []uint16) {
		for _, x := range weights {
			rounded = append(rounded, RoundBFloat16(float32(x)))
		}
		return rounded
	}
	rounded := must(UpdateGeometry(t.Context(), halves(weights), halves(noisy()), 128, nil))
	t.Logf("sparsity %.3f, overlap %v, control %v", rounded.Sparsity, rounded.PrincipalOverlap, rounded.PrincipalControl)
	near(t, "sparsity", rounded.Sparsity, 0.74, 0.02)
	near(t, "the overlap", rounded.PrincipalOverlap.Value, 0.018, 0.008)
	for _, res := range []*UpdateResult{rounded, must(UpdateGeometry(t.Context(), weights, noisy(), 128, nil))} {
		near(t, "the principal control", res.PrincipalControl.Value, res.PrincipalOverlap.Value, 0.005)
		near(t, "the low-magnitude control", res.LowMagnitudeControl.Value, res.LowMagnitudeOverlap.Value, 0.012)
	}
}

func TestChangedWeights(t *testing.T) {
	before := []float64{1e-6, 1024.001, 0, 5}
	first, second := must(UpdateGeometry(t.Context(), before, []float64{2e-6, 1024.002, 0, 6}, 4, nil)), must(UpdateGeometry(t.Context(), before, []float64{1e-6, 1024.001, 1, 6}, 4, nil))
	observed, chance, err := first.Jaccard(second)
	same(t, "sparsity, Jaccard and its chance", []float64{first.Sparsity, must(observed, err).Value, chance.Value}, []float64{0.5, 1.0 / 3, 1.0 / 3})

	for _, weights := range [][]float64{before, make([]float64, 4)} {
		res := must(UpdateGeometry(t.Context(), weights, weights, 2, nil))
		observed, _, _ = res.Jaccard(res)
		same(t, "no update", []float64{res.Sparsity, res.SpectralShift.Value, res.LeftAngles[0], res.RightAngles[0]}, []float64{1, 0, 0, 0})
		same(t, "its overlaps", []quoin.Estimate{res.PrincipalOverlap, res.LowMagnitudeOverlap, res.PrincipalEnergy, observed}, make([]quoin.Estimate, 4))
	}
}

func TestMaskTiesGoToTheEarlier(t *testing.T) {
	values := []float64{2, -3, 1, 3, -2, 2, 0}
	same(t, "the masks", []bitset{must(extremes(t.Context(), values, 4, true)), must(extremes(t.Context(), values, 3, false))}, []bitset{{0b0011011}, {0b1000101}})
}
