package attention

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

type mitaOptions = MiTAOptions[float64]

func mita(t *testing.T, q, k, v tensor, o mitaOptions) (tensor, *MiTAResult[float64]) {
	t.Helper()
	dst := outputFor(q, v)
	result, err := MiTA(t.Context(), dst, q, k, v, &o)
	ok(t, err)
	return dst, result
}

func TestMiTAReference(t *testing.T) {
	for _, c := range cases[struct {
		Name                    string
		M                       int
		Top                     int     `json:"top_k"`
		Routes                  int     `json:"experts_per_query"`
		Grid                    [4]int  `json:"grid_h_w_mh_mw"`
		Experts                 [][]int `json:"expert_keys"`
		Route                   [][]int
		Q, K, V, Landmarks, Out rows
		LandmarkValues          rows  `json:"landmark_values"`
		OutTau1                 rows  `json:"out_tau_1"`
		TailRoute               []int `json:"tail_route"`
		OutTail                 rows  `json:"out_tail"`
	}](t, "mita_cases.json") {
		q, k, v := stack(c.Q), stack(c.K), stack(c.V)
		o := mitaOptions{Mode: MiTAPublished, Landmarks: c.M, Top: c.Top, Routes: c.Routes, Grid: [2]int(c.Grid[:2]), LandmarkGrid: [2]int(c.Grid[2:])}
		out, result := mita(t, q, k, v, o)
		near(t, c.Name, out.Data, stack(c.Out).Data, 1e-9)
		near(t, "landmarks", result.Landmarks.Data, stack(c.Landmarks).Data, 1e-9)
		used := map[int]bool{}
		for _, expert := range slices.Concat(c.Route...) {
			for _, key := range c.Experts[expert] {
				used[key] = true
			}
		}
		near(t, "unused keys", result.Unused, []float64{1 - float64(len(used))/float64(k.Tokens)}, 1e-15)
		for j, keys := range c.Experts {
			if slices.Sort(keys); !slices.Equal(result.Experts[0][j], keys) || !slices.Equal(result.Routes[0], slices.Concat(c.Route...)) {
				t.Fatalf("%s: got experts %v and routes %v", c.Name, result.Experts, result.Routes)
			}
		}

		o.LandmarkScale = new(1.0)
		out, _ = mita(t, q, k, v, o)
		near(t, "landmark scale 1", out.Data, stack(c.OutTau1).Data, 1e-9)
		out, _ = mita(t, q, k, v, mitaOptions{Mode: MiTASharedOnly, Centers: stack(c.Landmarks), LandmarkScale: new(1.0)})
		near(t, "shared only", out.Data, exact(q, stack(c.Landmarks), stack(c.LandmarkValues), nil).Data, 1e-9)

		o.Mode = MiTARoutedOnly
		out, _ = mita(t, q, k, v, o)
		keys := slices.Concat(pick(c.Experts, c.Route[0])...)
		near(t, "routed only", out.Row(0, 0), exact(q, stack(pick(c.K, keys)), stack(pick(c.V, keys)), nil).Row(0, 0), 1e-9)

		if o.Mode, o.LloydSteps = MiTATail, new(0); c.OutTail != nil {
			out, result = mita(t, q, k, v, o)
			near(t, "tail", out.Data, stack(c.OutTail).Data, 1e-9)
			if !slices.Equal(result.Routes[0], c.TailRoute) {
				t.Errorf("%s: tail routes %v", c.Name, result.Routes)
			}
		}
	}
}

func TestMiTAIdentities(t *testing.T) {
	q, k, v := sequenceOf[float64](70)
	trueLSE, lse := make([]float64, 4*70), make([]float64, 4*70)
	truth := exact(q, k, v, &ExactOptions{LSE: trueLSE})
	for _, o := range []mitaOptions{{Top: math.MaxInt}, {Landmarks: math.MaxInt, Top: 3}} {
		out, _ := mita(t, q, k, v, o)
		near(t, "exact limit", out.Data, truth.Data, 1e-12)
	}

	want, _ := mita(t, q, k, v, mitaOptions{Landmarks: 5, Top: 9, LSE: lse, Workers: 1})
	floats.Sub(lse, trueLSE)
	within(t, "the LSE less the true one", floats.Max(lse), math.Inf(-1), 1e-12)
	out, _ := mita(t, q, k, v, mitaOptions{Landmarks: 5, Top: 9})
	near(t, "other workers", out.Data, want.Data, 0)
	out, _ = mita(t, q, mapped(k, func(x float64, c int) float64 { return x + float64(c) }), v, mitaOptions{Landmarks: 5, Top: 9})
	near(t, "shifted keys", out.Data, want.Data, 1e-11)

	order := seeded(1).Perm(70)
	q, k, v = q.Head(0), k.Head(0), v.Head(0)
	for mode := range MiTASharedOnly + 1 {
		o := mitaOptions{Mode: mode, Landmarks: 5, Top: 9}
		want, _ = mita(t, q, k, v, o)
		out, _ = mita(t, q, tensorOf(gather(k.matrix(0), order)), tensorOf(gather(v.matrix(0), order)), o)
		near(t, "permuted pairs", out.Data, want.Data, 1e-12)
		constant := mapped(v, func(_ float64, c int) float64 { return float64(c) })
		out, _ = mita(t, q, k, constant, o)
		near(t, "constant values", out.Data, constant.Data, 1e-12)
	}
}

func TestMiTAOnRealHeads(t *testing.T) {
	skipIfShort(t)
	for _, row := range []struct {
		files          []string
		landmarks, top int
		errors         [3]float64
	}{
		{ocrHeads, 64, 64, [3]float64{1.264, 0.391, 0.137}},
		{ocrHeads, 64, 256, [3]float64{0.894, 0.355, 0.102}},
		{storyHeads, 32, 32, [3]float64{0.660, 0.282, 0.221}},
	} {
		var errors [3]float64
		for _, file := range row.files {
			q, k, v := realHead(t, file)
			truth := exact(q, k, v, nil)
			for i, o := range []mitaOptions{{Mode: MiTAPublished}, {LloydSteps: new(0)}, {}} {
				o.Landmarks, o.Top = row.landmarks, row.top
				out, _ := mita(t, q, k, v, o)
				errors[i] += relativeError(out, truth) / float64(len(row.files))
			}
		}
		for i, name := range []string{"published", "tail with no Lloyd steps", "tail"} {
			within(t, name, errors[i], row.errors[i]-0.005, row.errors[i]+0.005)
		}
	}
}
