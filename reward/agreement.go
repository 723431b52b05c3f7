package reward

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

const oneCategory = "both put every item in the same category, so chance agreement is already perfect"

// Kappa returns Cohen's κ of two raters who put the same items in any number of
// categories: (observed − chance)/(1 − chance) of the share on which they agree.
// It has no interval. It is undefined, and not 1, if both use a single category.
func Kappa[Category comparable](a, b []Category) (Figure, error) {
	if err := cmp.Or(check.NotEmpty(pkg, "a", len(a)), check.Len(pkg, "b", len(b), len(a))); err != nil {
		return Figure{}, err
	}
	uses := map[Category]float64{}
	var agreed, chance float64
	for i := range a {
		if !equalsItself(a[i]) || !equalsItself(b[i]) {
			return Figure{}, check.Errorf(pkg, quoin.ErrNotFinite, "item %d has the categories %v and %v, want no NaN", i, a[i], b[i])
		}
		uses[a[i]]++
		agreed += indicator(a[i] == b[i])
	}
	for _, category := range b {
		chance += uses[category]
	}
	kappa := Figure{Estimate: estimateOf(kappaOf(float64(len(a)), agreed, chance)), Denominator: len(a)}
	if !kappa.Defined {
		kappa.Reason = oneCategory
	}
	return kappa, nil
}

func equalsItself[T comparable](x T) bool {
	same := x
	return x == same
}

// kappaOf takes the number of agreements among n items, and among all n² pairs of them.
func kappaOf(n, agreed, agreedPairs float64) float64 {
	return ratio(n*agreed-agreedPairs, n*n-agreedPairs)
}

// AUROC returns the chance that a random positive scores above a random negative,
// a tie counting half. It has no interval, and is undefined if either list is
// empty. For a novelty score, the positives are the novel inputs.
func AUROC(positives, negatives []float64) (quoin.Estimate, error) {
	if err := cmp.Or(
		check.NotEmpty(pkg, "the list of scores", len(positives)+len(negatives)),
		check.Each(pkg, "positives", positives, check.Finite),
		check.Each(pkg, "negatives", negatives, check.Finite),
	); err != nil {
		return quoin.Estimate{}, err
	}
	count := float64(len(positives))
	rankSum := floats.Sum(numeric.Ranks(slices.Concat(positives, negatives))[:len(positives)])
	return estimateOf(ratio(rankSum-count*(count+1)/2, count*float64(len(negatives)))), nil
}
