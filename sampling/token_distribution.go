package sampling

import (
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// A distribution is what the last token was drawn from.
type distribution struct {
	kept   []rankKey // nil if nothing was truncated
	logits []float32 // of every token, if kept is nil
	soft   softmax
	total  float64 // 0 before the first draw
}

func (d *distribution) keep(kept []rankKey, soft softmax, total float64) {
	d.kept, d.soft, d.total = kept, soft, total
}

func (s *TokenSampler) sampled() error {
	if err := s.ready(); err != nil {
		return err
	}
	if s.last.total == 0 {
		return check.Errorf(pkg, quoin.ErrShape, "there is no distribution before the first Sample")
	}
	return nil
}

// LogProb returns the natural logarithm of the probability with which the last
// Sample would draw the token, after every stage. It is −Inf for a token that
// was ruled out.
func (s *TokenSampler) LogProb(token int) (float64, error) {
	if err := s.sampled(); err != nil {
		return 0, err
	}
	if err := check.Within(pkg, "token", token, 0, len(s.keys)-1); err != nil {
		return 0, err
	}
	logit := s.last.logits[token]
	if s.last.kept != nil {
		at := slices.IndexFunc(s.last.kept, func(key rankKey) bool { return key.token() == token })
		if at < 0 {
			return math.Inf(-1), nil
		}
		logit = s.last.kept[at].logit()
	}
	return s.last.soft.exponent(logit) - math.Log(s.last.total), nil
}

// Distribution sets dst, which has an element for each token, to the
// probabilities that the last Sample drew from.
func (s *TokenSampler) Distribution(dst []float64) error {
	if err := s.sampled(); err != nil {
		return err
	}
	if err := check.Len(pkg, "dst", len(dst), len(s.keys)); err != nil {
		return err
	}
	if s.last.kept == nil {
		s.last.soft.weigh(dst, s.last.logits)
		for token := range dst {
			dst[token] /= s.last.total
		}
		return nil
	}
	clear(dst)
	s.last.soft.weighKeys(s.weights, s.last.kept)
	for i, key := range s.last.kept {
		dst[key.token()] = s.weights[i] / s.last.total
	}
	return nil
}

// Top fills dst with the likeliest tokens of the last Sample, best first, and
// returns it. The result is shorter than dst if fewer tokens survived.
func (s *TokenSampler) Top(dst []int) ([]int, error) {
	if err := s.sampled(); err != nil {
		return nil, err
	}
	if len(dst) == 0 {
		return dst, nil
	}
	var best []rankKey
	if s.last.kept != nil {
		best = selectBest(s.last.kept, len(dst))
	} else {
		// A failed Sample may have overwritten the peaks.
		if _, err := s.tiles.survey(s.last.logits); err != nil {
			return nil, err
		}
		best = s.tiles.gather(s.keys, s.last.logits, -math.MaxFloat32, min(len(dst), len(s.keys)))
	}
	slices.Sort(best)
	for i, key := range best {
		dst[i] = key.token()
	}
	return dst[:len(best)], nil
}
