package reward

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

// A hugeMatrix has a size and no elements.
type hugeMatrix struct {
	mat.Matrix
	rows, cols int
}

func (m hugeMatrix) Dims() (rows, cols int) { return m.rows, m.cols }

func TestBadArguments(t *testing.T) {
	ctx, nan, inf := t.Context(), math.NaN(), math.Inf(1)
	var noContext context.Context
	good, huge, empty, none := normals(seeded(1), 6, 3), hugeMatrix{rows: 1 << 30, cols: 1 << 30}, &mat.Dense{}, (*mat.Dense)(nil)
	with := func(x float64) *mat.Dense { return dense([][]float64{{1, 2, 3}, {4, x, 6}}) }
	lift := func(change func(*Steps, *LiftOptions)) error {
		steps, opts := planted(seeded(1), 6, 3, 1, 1, 1), untested()
		change(&steps, opts)
		return errOf(StateLift(ctx, steps, opts))
	}
	novelty := must(NewNovelty(ctx, good, nil))
	build := func(sample mat.Matrix, o NoveltyOptions) error { return errOf(FitNovelty(ctx, sample, &o)) }
	profile := func(item Judgment, o BootstrapOptions) error {
		return errOf(ProfileVerifier(ctx, []Judgment{item}, &o))
	}
	panel := func(scores mat.Matrix, o DisagreementOptions) error {
		return errOf(Disagreement(ctx, scores, threeOracles, &o))
	}
	scored := must(Disagreement(ctx, good, threeOracles, &DisagreementOptions{PassMark: new(-9.0)}))
	screen := func(off mat.Matrix, o SelectivityOptions) error {
		return errOf(Selectivity(ctx, []float64{1, 2}, off, LowerIsBetter, &o))
	}
	concept := func(second Sample, o ConceptOptions) error {
		return errOf(NewConceptDetector(ctx, nil, []Sample{{Activations: [][]float64{{1}}, Positive: true}, second}, &o))
	}
	plain, embedded := Sample{Activations: [][]float64{{0}}}, []Sample{{Vectors: []mat.Matrix{good}}}
	detect := func(d *ConceptDetector, s Sample) error { _, _, err := d.Detect(s); return err }
	update := func(after []float64, cols int, o UpdateOptions) error {
		return errOf(UpdateGeometry(ctx, []float64{1, 2, 3, 4}, after, cols, &o))
	}
	regret := func(noise, lead float64, actions int) error {
		_, _, err := BlindRegret(noise, lead, actions)
		return err
	}
	curves := func(second Curves) error {
		return errOf(CompareCurves([]Curves{{Budgets: []float64{1}, Conditioned: []float64{1}, Blind: []float64{1}}, second}))
	}
	energy := func(seen, queries mat.Matrix, k Kernel) error {
		return errOf(ExpectedEnergy(ctx, seen, queries, k, k, 0.1))
	}
	_, _, jaccardErr := new(UpdateResult).Jaccard(nil)
	one, four, relu, long := []float64{1}, []float64{1, 2, 3, 5}, Kernel{ReLU: true}, strings.Repeat("x", 1<<20)
	manySystems := make([]Judgment, 101)
	for i := range manySystems {
		manySystems[i].System = strconv.Itoa(i)
	}

	for kind, errs := range map[error][]error{
		quoin.ErrShape: {
			errOf(StateLift(ctx, Steps{}, nil)), errOf(StateLift(noContext, planted(seeded(1), 6, 3, 1, 1, 1), nil)),
			lift(func(s *Steps, _ *LiftOptions) { s.IDs = s.IDs[1:] }),
			lift(func(s *Steps, _ *LiftOptions) { s.IDs = make([]string, 24) }),
			lift(func(s *Steps, _ *LiftOptions) { s.States = s.IDs }),
			lift(func(s *Steps, _ *LiftOptions) { s.StateVectors = none }),
			lift(func(s *Steps, _ *LiftOptions) { s.ActionVectors = nil }),
			lift(func(s *Steps, _ *LiftOptions) { s.ActionVectors = mat.NewDense(24, 2, nil) }),
			lift(func(s *Steps, _ *LiftOptions) { s.StateVectors, s.ActionVectors, s.States = nil, nil, s.IDs }),
			lift(func(_ *Steps, o *LiftOptions) { o.Folds = []int{} }),
			errOf(ObservedSteps(nil, 0)), errOf(ObservedSteps([]Trajectory{{Steps: []string{"a"}}}, 0)), errOf(ConstructedSteps([]Trajectory{{Steps: []string{"a", "b"}}})),
			errOf(CompareCurves(nil)), curves(Curves{}), curves(Curves{Budgets: one}), curves(Curves{one, one, one, one}),
			errOf(ProfileVerifier(ctx, nil, nil)), errOf(ProfileVerifier(noContext, manySystems, nil)), errOf(new(Profile).Minus(ctx, nil)),
			errOf(Kappa[int](nil, nil)), errOf(Kappa(one, four)), errOf(AUROC(nil, nil)), (*Figure)(nil).UnmarshalJSON(nil),
			build(nil, NoveltyOptions{}), build(none, NoveltyOptions{}), build(empty, NoveltyOptions{}), errOf(NewNovelty(noContext, good, nil)),
			errOf(new(Novelty).Energy(one)), errOf((*Novelty)(nil).Observe(one)), errOf(new(Novelty).Bonus(0, 1)), errOf(new(Novelty).MarshalBinary()),
			(*Novelty)(nil).UnmarshalBinary(nil), new(Novelty).ObserveBatch(nil, good), errOf(novelty.Energy(nil)), novelty.Energies(nil, good), novelty.ObserveBatch(one, good), novelty.Energies(one, nil),
			energy(good, nil, relu), energy(good, good.T(), relu), energy(good, good, Kernel{}), energy(empty, good, relu),
			panel(nil, DisagreementOptions{}), panel(good.T(), DisagreementOptions{}), panel(good, DisagreementOptions{Targets: []string{"a"}}),
			errOf(scored.Calibrate(ctx, one, nil, nil)), errOf(scored.Calibrate(ctx, make([]float64, 6), one, nil)),
			errOf(scored.Calibrate(ctx, slices.Repeat([]float64{nan}, 6), nil, nil)), errOf(new(DisagreementResult).Calibrate(ctx, nil, nil, nil)),
			screen(nil, SelectivityOptions{}), screen(good, SelectivityOptions{}), screen(with(1), SelectivityOptions{Means: four}),
			errOf(NewConceptDetector(ctx, nil, nil, nil)), errOf(NewConceptDetector(ctx, nil, embedded, nil)), errOf(NewConceptDetector(ctx, []Sample{{}}, embedded, nil)),
			errOf(NewConceptDetector(ctx, nil, embedded, &ConceptOptions{Concepts: [][]float64{one}})), errOf(NewConceptDetector(ctx, nil, embedded, &ConceptOptions{Concepts: [][]float64{nil}})),
			concept(Sample{}, ConceptOptions{}), concept(embedded[0], ConceptOptions{}), concept(Sample{Activations: [][]float64{{}}}, ConceptOptions{}),
			concept(Sample{Activations: [][]float64{one}, Padding: []bool{true}}, ConceptOptions{}), concept(Sample{Activations: [][]float64{one}, InConcept: []bool{}}, ConceptOptions{}),
			detect(nil, plain), detect(&ConceptDetector{Layer: 1}, plain), detect(&ConceptDetector{Concept: one}, Sample{Vectors: []mat.Matrix{nil}}),
			errOf(UpdateGeometry[uint16](ctx, nil, nil, 1, nil)), update(one, 2, UpdateOptions{}), update(four, 3, UpdateOptions{}), jaccardErr,
		},
		quoin.ErrNotFinite: {
			lift(func(s *Steps, _ *LiftOptions) { s.Labels[3] = nan }),
			lift(func(s *Steps, _ *LiftOptions) { s.StateVectors.(*mat.Dense).Set(0, 0, inf) }),
			lift(func(s *Steps, _ *LiftOptions) { s.ActionVectors.(*mat.Dense).Set(23, 2, nan) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Level = nan }),
			errOf(ObservedSteps([]Trajectory{{Steps: []string{"a"}, Labels: []float64{inf}}}, 0)), regret(nan, 1, 2), curves(Curves{one, []float64{nan}, one, nil}),
			errOf(Kappa(one, []float64{nan})), errOf(AUROC(one, []float64{nan})),
			build(with(nan), NoveltyOptions{}), build(good, NoveltyOptions{Bandwidth: inf}), errOf(novelty.Energy([]float64{0, nan, 0})),
			energy(with(inf), good, relu), energy(good, good, Kernel{Func: func(_, _ []float64) float64 { return nan }}),
			panel(with(inf), DisagreementOptions{}), panel(good, DisagreementOptions{PassMark: &nan}), errOf(scored.Calibrate(ctx, slices.Repeat([]float64{inf}, 6), nil, nil)),
			screen(with(-inf), SelectivityOptions{}), screen(with(1), SelectivityOptions{Thresholds: []float64{nan}}),
			concept(Sample{Activations: [][]float64{{nan}}}, ConceptOptions{}), detect(&ConceptDetector{Concept: four[:3]}, Sample{Vectors: []mat.Matrix{with(nan)}}),
			update([]float64{1, 2, nan, 4}, 2, UpdateOptions{}), errOf(UpdateGeometry(ctx, []uint16{0x7f80}, []uint16{0}, 1, nil)),
		},
		quoin.ErrOutOfRange: {
			lift(func(s *Steps, _ *LiftOptions) { clear(s.Labels) }),
			lift(func(s *Steps, _ *LiftOptions) { s.Labels[0] = 1e300 }),
			lift(func(s *Steps, _ *LiftOptions) { s.StateVectors.(*mat.Dense).Set(5, 0, 1e300) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Folds = slices.Repeat([]int{0, 1, 2}, 8) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Folds = make([]int, 24) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Folds = slices.Repeat([]int{-1}, 24) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Permutations = new(math.MaxInt) }),
			lift(func(_ *Steps, o *LiftOptions) { o.Workers = -1 }),
			lift(func(s *Steps, o *LiftOptions) { clear(s.Labels[1:]); o.Paper = true }),
			regret(1, -1, 2), regret(1, 1, 1), curves(Curves{one, []float64{70}, one, nil}), curves(Curves{[]float64{1, 1}, []float64{1, 1}, []float64{1, 1}, nil}),
			profile(Judgment{Target: -1}, BootstrapOptions{}), profile(Judgment{Human: -1}, BootstrapOptions{}), profile(Judgment{Human: Rejected}, BootstrapOptions{}),
			profile(Judgment{Verifier: Invalid}, BootstrapOptions{}), profile(Judgment{}, BootstrapOptions{Draws: new(-1)}), profile(Judgment{}, BootstrapOptions{Level: 95}),
			build(mat.NewDense(9, 2, nil), NoveltyOptions{}), build(with(1), NoveltyOptions{AutoBandwidth: true}), build(with(1e7), NoveltyOptions{Scaling: Unscaled}),
			build(good, NoveltyOptions{NetworkTarget: true, Bandwidth: 1}), build(good, NoveltyOptions{Features: math.MaxInt}), build(good, NoveltyOptions{Scaling: 9}),
			errOf(novelty.Observe([]float64{0, 1e300, 0})), errOf(novelty.Bonus(math.MaxInt, 1)), energy(good, good, Kernel{Bandwidth: -1}),
			errOf(Disagreement(ctx, good, []Oracle{{Name: "a"}, {Name: "a"}, {Name: "b"}}, nil)), errOf(Disagreement(ctx, good.ColView(0), threeOracles[:1], nil)),
			panel(good, DisagreementOptions{OptimizedAgainst: []Oracle{{Name: "typo"}}}), panel(good, DisagreementOptions{Calibration: &Calibration{Cuts: [2]float64{2, 1}}}),
			errOf(Selectivity(ctx, four[:2], with(1), 0, nil)), screen(with(1), SelectivityOptions{Means: four, StdDevs: make([]float64, 4)}),
			concept(Sample{Activations: [][]float64{one}, Positive: true}, ConceptOptions{}), concept(plain, ConceptOptions{Tails: four}), concept(plain, ConceptOptions{Pooling: -1}),
			errOf(NewConceptDetector(ctx, embedded, embedded, nil)),
			update(four, 0, UpdateOptions{}), update(four, 2, UpdateOptions{Rank: new(2)}), update(four, 2, UpdateOptions{MaskShare: 1}),
		},
		quoin.ErrTooLarge: {
			lift(func(s *Steps, _ *LiftOptions) { s.StateVectors = huge }),
			errOf(ConstructedSteps([]Trajectory{{Steps: slices.Repeat([]string{long}, 1025)}})),
			errOf(StateLift(ctx, must(ObservedSteps([]Trajectory{{Context: long, Steps: make([]string, 1025), Labels: normals(seeded(1), 1, 1025).RawRowView(0)}}, 0)), nil)),
			errOf(ProfileVerifier(ctx, manySystems, nil)), build(huge, NoveltyOptions{}), build(hugeMatrix{rows: 1, cols: maxInputWidth + 1}, NoveltyOptions{}),
			novelty.ObserveBatch(nil, hugeMatrix{rows: maxBatchRows + 1, cols: 3}), energy(mat.NewDense(8193, 3, nil), good, relu),
			panel(huge, DisagreementOptions{}), screen(huge, SelectivityOptions{}), detect(&ConceptDetector{Concept: one}, Sample{Vectors: []mat.Matrix{huge}}),
		},
	} {
		for i, err := range errs {
			if !errors.Is(err, kind) || !strings.HasPrefix(err.Error(), "reward: ") {
				t.Errorf("case %d of %q gives %v", i, kind, err)
			}
		}
	}
}

// A longCall returns its result in a form to compare.
type longCall func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error)

func marshaled[T any](result T, err error) ([]byte, error) { return must(json.Marshal(result)), err }

func longCalls(t *testing.T) map[string]longCall {
	x, items := normals(seeded(1), 300, 3), syntheticJudgments(t)
	vectors := planted(seeded(1), 75, 4, 0.1, 0.5, 0.02)
	text := Steps{IDs: vectors.IDs, Labels: vectors.Labels, States: vectors.IDs, Actions: names(seeded(1).Perm(300))}
	scored := must(Disagreement(t.Context(), x, threeOracles, nil))
	lift := func(steps Steps) longCall {
		return func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			return marshaled(StateLift(ctx, steps, &LiftOptions{Permutations: new(4), Draws: new(50), Workers: workers, Src: seeded(1), Progress: progress}))
		}
	}
	return map[string]longCall{
		"StateLift of vectors": lift(vectors), "StateLift of text": lift(text),
		"ProfileVerifier": func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			return marshaled(ProfileVerifier(ctx, items, &BootstrapOptions{Draws: new(50), Workers: workers, Src: seeded(1), Progress: progress}))
		},
		"FitNovelty": func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			n, err := FitNovelty(ctx, x, &NoveltyOptions{AutoBandwidth: true, Batches: 2, Workers: workers, Src: seeded(1), Progress: progress})
			if err != nil {
				return nil, err
			}
			return n.MarshalBinary()
		},
		"Calibrate": func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			return marshaled(scored.Calibrate(ctx, vectors.Labels, nil, &BootstrapOptions{Draws: new(50), Workers: workers, Src: seeded(1), Progress: progress}))
		},
		"Selectivity": func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			return marshaled(Selectivity(ctx, vectors.Labels, x, LowerIsBetter, &SelectivityOptions{Draws: new(50), Workers: workers, Src: seeded(1), Progress: progress}))
		},
		"UpdateGeometry": func(ctx context.Context, workers int, progress func(quoin.Progress)) ([]byte, error) {
			return marshaled(UpdateGeometry(ctx, x.RawMatrix().Data[:300], vectors.Labels, 10, &UpdateOptions{Workers: workers, Progress: progress}))
		},
	}
}

func TestWorkersDoNotChangeResults(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for name, call := range longCalls(t) {
		if !bytes.Equal(must(call(t.Context(), 1, nil)), must(call(t.Context(), 8, nil))) {
			t.Errorf("%s depends on Workers", name)
		}
	}
}

func TestCancellationAndPanics(t *testing.T) {
	before := runtime.NumGoroutine()
	for name, call := range longCalls(t) {
		ctx, cancel := context.WithCancel(t.Context())
		if err := errOf(call(ctx, 2, func(quoin.Progress) { cancel() })); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gives %v when canceled", name, err)
		}
		cancel()
		func() {
			defer func() { same(t, name+"'s panic", strings.Contains(fmt.Sprint(recover()), "from the callback"), true) }()
			must(call(t.Context(), 2, func(quoin.Progress) { panic("from the callback") }))
		}()
	}
	ending, x := testenv.EndsAtEntry, normals(seeded(1), 5, 3)
	for i, err := range []error{
		errOf(Disagreement(ending(), x, threeOracles, nil)), errOf(ExpectedEnergy(ending(), x, x, Kernel{ReLU: true}, Kernel{ReLU: true}, 1)),
		errOf(NewConceptDetector(ending(), nil, []Sample{{Activations: [][]float64{{1}}}}, nil)),
	} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("call %d gives %v when canceled", i, err)
		}
	}
	for waited := 0; runtime.NumGoroutine() > before; waited++ {
		if time.Sleep(time.Millisecond); waited == 5000 {
			t.Fatal("a goroutine leaked")
		}
	}
}
