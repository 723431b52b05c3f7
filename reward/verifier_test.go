package reward

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type profileReference struct {
	Cluster, Target, Human, Verifier []int
	Profile                          map[string]*float64
	Interval                         map[string][2]float64
	BySystem                         map[string]map[string]*float64 `json:"by_system"`
}

func verifierReference(t *testing.T) (all struct{ Synthetic, GenEval, MRGSM8K profileReference }) {
	if err := json.Unmarshal(testenv.Read(t, "testdata/verifier.json"), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func checkFigures(t *testing.T, p *Profile, want map[string]*float64) map[string]Figure {
	t.Helper()
	figures := map[string]Figure{
		"human_score": p.HumanScore, "auto_score": p.VerifierScore, "gap": p.Gap, "kappa": p.Kappa, "false_pass": p.FalsePass, "false_fail": p.FalseFail,
		"fidelity": p.Fidelity, "fidelity_answered": p.FidelityAnswered, "reject_recall": p.RejectRecall, "false_reject": p.FalseReject,
		"reject_precision": p.RejectPrecision, "compliance": p.Compliance, "mean_error": p.MeanError, "over": p.Over, "under": p.Under, "pull_to_target": p.PullToTarget,
	}
	for name, figure := range figures {
		matches(t, name, figure.Estimate, want[name], 1e-12)
		same(t, name+" having a reason", figure.Reason != "", !figure.Defined)
	}
	near(t, "the gap by its identity", (1-p.HumanScore.Value)*p.FalsePass.Value-p.HumanScore.Value*p.FalseFail.Value, p.Gap.Value, 1e-12)
	return figures
}

func checkProfile(t *testing.T, items []Judgment, want profileReference) {
	t.Helper()
	p := must(ProfileVerifier(t.Context(), items, &BootstrapOptions{Src: seeded(1)}))
	figures := checkFigures(t, p, want.Profile)
	t.Logf("gap %v, kappa %v", p.Gap, p.Kappa)
	for name, ends := range want.Interval {
		near(t, name+"'s lower end", figures[name].Lower, ends[0], 0.01)
		near(t, name+"'s upper end", figures[name].Upper, ends[1], 0.01)
	}
	for system, figures := range want.BySystem {
		checkFigures(t, p.Systems[system], figures)
	}
}

func syntheticJudgments(t *testing.T) (items []Judgment) {
	c := verifierReference(t).Synthetic
	for i, cluster := range names(c.Cluster) {
		items = append(items, Judgment{
			Cluster: cluster, System: fmt.Sprint(i % 3), Slices: []string{"all", fmt.Sprint("target ", c.Target[i]), "all"}, Target: c.Target[i],
			Human:    cmp.Or(map[int]int{-1: Invalid}[c.Human[i]], c.Human[i]),
			Verifier: cmp.Or(map[int]int{-1: Rejected, -2: Malformed}[c.Verifier[i]], c.Verifier[i]),
		})
	}
	return items
}

func TestProfileReference(t *testing.T) {
	items := syntheticJudgments(t)
	checkProfile(t, items, verifierReference(t).Synthetic)
	p := must(ProfileVerifier(t.Context(), items, &BootstrapOptions{Src: seeded(1)}))
	same(t, "a slice of everything", p.Slices["all"].Kappa, p.Kappa)
	same(t, "the denominators", []int{p.Gap.Denominator, p.Fidelity.Denominator, p.RejectRecall.Denominator, p.Over.Denominator}, []int{240, 208, 32, 192})
	same(t, "the profile of shuffled items", must(ProfileVerifier(t.Context(), pick(items, seeded(2).Perm(len(items))), &BootstrapOptions{Src: seeded(1)})), p)
	same(t, "the first distortion", p.Distortions[0].Gap, must(p.Systems["0"].Minus(t.Context(), p.Systems["1"])).Gap)
	var decoded Profile
	if err := json.Unmarshal(must(json.Marshal(p)), &decoded); err != nil || decoded.Kappa != p.Kappa {
		t.Errorf("JSON gives back %v, %v", decoded.Kappa, err)
	}
}

func TestProfileOnRealData(t *testing.T) {
	slow(t)
	var images, explanations []Judgment
	for _, r := range readRecords(t, "geneval_counts.csv") {
		item := Judgment{System: r[0], Cluster: r[1], Target: must(strconv.Atoi(r[5])), Human: Invalid, Verifier: must(strconv.Atoi(r[10]))}
		if counts := slices.Sorted(slices.Values(r[6:10])); counts[0] == counts[2] || counts[1] == counts[3] {
			item.Human = must(strconv.Atoi(counts[1]))
		}
		images = append(images, item)
	}
	checkProfile(t, images, verifierReference(t).GenEval)
	for _, r := range readRecords(t, "mrgsm8k_judge.csv") {
		item := Judgment{System: r[0], Cluster: r[1], Target: 1, Human: must(strconv.Atoi(r[3])), Verifier: Malformed}
		if count := slices.Index([]string{"Wrong", "Correct"}, r[4]); count >= 0 {
			item.Verifier = count
		}
		explanations = append(explanations, item)
	}
	checkProfile(t, explanations, verifierReference(t).MRGSM8K)
}

func TestIntervalCoverage(t *testing.T) {
	slow(t)
	const repeats = 500
	coverage := func(clustered bool, repeats int) (share float64) {
		for repeat := range repeats {
			rng := seeded(repeat)
			var items []Judgment
			for cluster := range 60 {
				lenient := rng.IntN(4) / 3
				for range 8 {
					human := rng.IntN(2)
					items = append(items, Judgment{Cluster: map[bool]string{true: strconv.Itoa(cluster)}[clustered], Target: 1, Human: human, Verifier: max(human, lenient)})
				}
			}
			gap := must(ProfileVerifier(t.Context(), items, &BootstrapOptions{Src: rng, Workers: 1})).Gap
			share += indicator(gap.Lower <= 0.125 && 0.125 <= gap.Upper) / float64(repeats)
		}
		return share
	}
	byCluster, byItem := coverage(true, repeats), coverage(false, repeats/5)
	if t.Logf("coverage is %.3f by cluster and %.3f by item", byCluster, byItem); byCluster < 0.90 || byItem > 0.82 {
		t.Error("want at least 0.90 by cluster, and far less by item")
	}
}

func TestPairedComparisons(t *testing.T) {
	var first, second []Judgment
	for i := range 200 {
		item := Judgment{Cluster: fmt.Sprint(i / 2), System: "ab"[i%2:][:1], Target: 1, Human: int(indicator(i/2%10 < 6-i%2))}
		item.Verifier = max(item.Human, int(indicator(i%2 == 1 && i/2%10 < 8)))
		first = append(first, item)
		item.Verifier = max(item.Verifier, int(indicator(i%100 == 99)))
		second = append(second, item)
	}
	p, q := must(ProfileVerifier(t.Context(), first, &BootstrapOptions{Src: seeded(1)})), must(ProfileVerifier(t.Context(), second, nil))
	d := p.Distortions[0]
	near(t, "the distortion", d.Gap.Value, -0.3, 1e-12)
	if !d.Reversed || d.Human.Lower <= 0 || d.Verifier.Upper >= 0 {
		t.Errorf("got %+v", d)
	}
	change := must(p.Minus(t.Context(), q))
	near(t, "the change of gap", change.Gap.Value, -0.01, 1e-12)
	if change.HumanScore.Lower != 0 || change.HumanScore.Upper != 0 || change.Gap.Upper-change.Gap.Lower > (p.Gap.Upper-p.Gap.Lower)/2 {
		t.Errorf("the draws are not paired:\n%v", change)
	}
	if err := errOf(p.Minus(t.Context(), must(ProfileVerifier(t.Context(), second[2:], nil)))); !errors.Is(err, quoin.ErrShape) {
		t.Errorf("pairing other clusters gives %v", err)
	}
}

func TestDegenerateProfiles(t *testing.T) {
	items := slices.Repeat([]Judgment{{Target: 1, Human: 1, Verifier: 1}}, 10)
	p := must(ProfileVerifier(t.Context(), items, nil))
	// Ten ones have the interval [1, 1].
	same(t, "the score", p.HumanScore.Estimate, quoin.Estimate{Value: 1, Lower: 1, Upper: 1, Level: 0.95, Defined: true})
	same(t, "an undefined figure", string(must(json.Marshal(p.FalsePass))), `{"value":null,"defined":false,"denominator":0,"reason":"people fail no item"}`)
	same(t, "kappa", p.Kappa.String(), "undefined: "+oneCategory)

	items[0].Human, items[0].System = 0, "lone"
	p = must(ProfileVerifier(t.Context(), items, &BootstrapOptions{Src: seeded(1)}))
	near(t, "the draws that miss one item of ten", float64(p.FalsePass.Dropped), 2000*math.Pow(0.9, 10), 70)
	same(t, "a system of one cluster", p.Systems["lone"].Gap.Estimate, estimateOf(1))
	same(t, "an audit of one cluster", must(ProfileVerifier(t.Context(), items[:1], nil)).Gap, Figure{Estimate: estimateOf(1), Denominator: 1})
}

func TestKappa(t *testing.T) {
	same(t, "kappa of one category", must(Kappa([]int{0, 0}, []int{0, 0})), Figure{Denominator: 2, Reason: oneCategory})
	near(t, "kappa of three", must(Kappa([]rune("aabbcc"), []rune("abbbca"))).Value, (4.0/6-12.0/36)/(1-12.0/36), 1e-15)
}

func TestAUROC(t *testing.T) {
	near(t, "AUROC", must(AUROC([]float64{0.1, 0.4}, []float64{0.35, 0.8})).Value, 0.25, 0)
	near(t, "AUROC with ties", must(AUROC([]float64{1, 2}, []float64{1, 1})).Value, 0.75, 0)
	matches(t, "AUROC of one class", must(AUROC([]float64{1}, nil)), nil, 0)
}
