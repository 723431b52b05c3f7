package sampling

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// maxTokens bounds a vocabulary, and the window of the penalties.
const maxTokens = 1 << 22

// A StageOrder is the order in which a [TokenSampler] applies temperature and
// truncation. Engines differ in it, and it changes the distribution.
type StageOrder int

// The orders of three engines.
const (
	OrderVLLM     StageOrder = iota // temperature, min-p, top-k, top-p
	OrderOllama                     // top-k, temperature, top-p, min-p
	OrderLlamaCpp                   // top-k, top-p, min-p, temperature
)

// String returns the name of the engine.
func (o StageOrder) String() string { return option.Name(o, "vllm", "ollama", "llama.cpp") }

// TokenOptions are the settings of a [TokenSampler]. The zero value samples from
// the softmax of the logits.
type TokenOptions struct {
	// Temperature divides the logits. Nil means 1, and 0 is greedy.
	Temperature *float64

	// TopK keeps exactly that many tokens, if as many are allowed. 0 is off.
	TopK int

	// TopP keeps the fewest likeliest tokens that hold this share of the mass
	// left by earlier stages, and at least one. Nil means 1, which is off.
	TopP *float64

	// MinP drops tokens less likely than this share of the likeliest. 0 is off.
	MinP float64

	Order StageOrder

	// Bias is added to the logits of some tokens. −Inf bans a token.
	Bias map[int]float32

	// The penalties lower the logit of each token seen m > 0 times among the
	// last Window accepted. RepeatPenalty divides a positive logit and
	// multiplies any other; 0 means 1, which is off. Then
	// m·FrequencyPenalty + PresencePenalty is subtracted.
	RepeatPenalty, FrequencyPenalty, PresencePenalty float64

	// Window is at most 2²². 0 means every token since the last Reset.
	Window int

	// Src seeds the draws. Nil means a fresh seed.
	Src rand.Source
}

func (o TokenOptions) validate() error {
	return cmp.Or(
		check.NonNegative(pkg, "Temperature", valueOr(o.Temperature, 1)),
		check.NonNegative(pkg, "TopK", o.TopK),
		check.Within(pkg, "TopP", valueOr(o.TopP, 1), 0, 1),
		check.Within(pkg, "MinP", o.MinP, 0, 1),
		check.Within(pkg, "Order", o.Order, OrderVLLM, OrderLlamaCpp),
		check.Within(pkg, "RepeatPenalty", cmp.Or(o.RepeatPenalty, 1), 1e-30, 1e30),
		check.Within(pkg, "FrequencyPenalty", o.FrequencyPenalty, -1e30, 1e30),
		check.Within(pkg, "PresencePenalty", o.PresencePenalty, -1e30, 1e30),
		check.NonNegative(pkg, "Window", o.Window),
		check.Limit(pkg, "Window", maxTokens, max(o.Window, 0)),
	)
}

// A TokenSampler turns a language model's logits into the next token. It applies
// the mask, the bias and the penalties, then temperature and truncation in its
// [StageOrder], and draws from what is left. Tokens rank by falling logit and
// then by rising id. It never sorts the vocabulary, sums in float64, and
// allocates nothing after [NewTokenSampler].
//
// A TokenSampler serves one text, and is not safe for concurrent use.
type TokenSampler struct {
	temperature, topP, minP float64
	topK                    int
	order                   StageOrder
	bias                    []tokenBias
	penalties               *penalties // nil if they are all off
	rng                     *rand.Rand

	adjusted []float32 // the logits after mask, bias and penalties
	tiles    tiles
	keys     []rankKey // room for every token
	edge     []rankKey // as much again
	weights  []float64
	last     distribution
}

type tokenBias struct {
	token int
	value float32
}

// NewTokenSampler returns a sampler for a vocabulary of size tokens, at most 2²².
// It takes about 40 bytes a token. If opts is nil, defaults are used.
func NewTokenSampler(size int, opts *TokenOptions) (*TokenSampler, error) {
	o := option.OrZero(opts)
	if err := cmp.Or(checkCount("vocabulary size", size, maxTokens), o.validate()); err != nil {
		return nil, err
	}
	var bias []tokenBias
	for _, token := range slices.Sorted(maps.Keys(o.Bias)) {
		if err := check.Within(pkg, "a token of Bias", token, 0, size-1); err != nil {
			return nil, err
		}
		value := o.Bias[token]
		if !(value <= math.MaxFloat32) {
			return nil, check.Errorf(pkg, quoin.ErrNotFinite, "Bias[%d] is %v, want a number or -Inf", token, value)
		}
		bias = append(bias, tokenBias{token, value})
	}
	return &TokenSampler{
		temperature: valueOr(o.Temperature, 1), topP: valueOr(o.TopP, 1), minP: o.MinP, topK: o.TopK, order: o.Order,
		bias: bias, penalties: newPenalties(size, o), rng: parallel.NewSeed(o.Src).Stream(0),
		adjusted: make([]float32, size), tiles: newTiles(size),
		keys: make([]rankKey, size), edge: make([]rankKey, size), weights: make([]float64, size),
		last: distribution{logits: make([]float32, size)},
	}, nil
}

func (s *TokenSampler) ready() error {
	if s == nil || s.rng == nil {
		return notMade("NewTokenSampler")
	}
	return nil
}

// SetTemperature changes the temperature of later draws. 0 is greedy.
func (s *TokenSampler) SetTemperature(temperature float64) error {
	if err := cmp.Or(s.ready(), check.NonNegative(pkg, "temperature", temperature)); err != nil {
		return err
	}
	s.temperature = temperature
	return nil
}

// Accept adds tokens to the history that the penalties look at. Sampling does
// not, so the caller decides whether a prompt or a rejected draft counts.
func (s *TokenSampler) Accept(tokens ...int) error {
	if err := s.ready(); err != nil {
		return err
	}
	for _, token := range tokens {
		if err := check.Within(pkg, "token", token, 0, len(s.keys)-1); err != nil {
			return err
		}
	}
	if s.penalties != nil {
		for _, token := range tokens {
			s.penalties.accept(int32(token))
		}
	}
	return nil
}

// Reset forgets the accepted tokens, to begin another text.
func (s *TokenSampler) Reset() {
	if s != nil && s.penalties != nil {
		s.penalties.reset()
	}
}

// Sample draws a token. A nil mask allows all of them, and a logit of −Inf rules
// its token out. NaN or +Inf in an allowed token is an error, and so is a call
// that allows nothing ([quoin.ErrInfeasible]).
func (s *TokenSampler) Sample(logits []float32, allowed Mask) (int, error) {
	if err := s.ready(); err != nil {
		return 0, err
	}
	if err := check.Len(pkg, "logits", len(logits), len(s.keys)); err != nil {
		return 0, err
	}
	logits = s.adjust(logits, allowed)
	best, err := s.tiles.survey(logits)
	if err != nil {
		return 0, err
	}
	soft := softmax{peak: float64(logits[best]), scale: min(1/s.temperature, math.MaxFloat64)}
	switch {
	case s.temperature == 0:
		s.last.keep(append(s.keys[:0], keyOf(logits[best], best)), softmax{soft.peak, 1}, 1)
		return best, nil
	case !s.cutsByRank() && s.topP == 1 && s.minP == 0:
		return s.drawFromAll(logits, soft), nil
	}
	kept := s.truncate(logits, soft)
	weights := s.weights[:len(kept)]
	s.last.keep(kept, soft, soft.weighKeys(weights, kept))
	index, _ := numeric.Locate(weights, s.rng.Float64()*s.last.total)
	return kept[index].token(), nil
}

// adjust applies the mask, the bias and the penalties, to a copy if there are any.
func (s *TokenSampler) adjust(logits []float32, allowed Mask) []float32 {
	switch {
	case allowed != nil:
		covered := min(len(logits), 64*min(len(allowed), maxTokens))
		linalg.KeepMarked(s.adjusted[:covered], logits[:covered], allowed)
		linalg.Fill(s.adjusted[covered:], float32(math.Inf(-1)))
	case s.bias != nil || s.penalties != nil:
		copy(s.adjusted, logits)
	default:
		return logits
	}
	for _, b := range s.bias {
		s.adjusted[b.token] += b.value
	}
	if s.penalties != nil {
		s.penalties.apply(s.adjusted)
	}
	return s.adjusted
}

// drawFromAll picks a tile by its mass and then a token of that tile.
func (s *TokenSampler) drawFromAll(logits []float32, soft softmax) int {
	copy(s.last.logits, logits)
	s.last.keep(nil, soft, s.tiles.weigh(logits, soft))
	tile, rest := numeric.Locate(s.tiles.masses, s.rng.Float64()*s.last.total)
	part := tileOf(logits, tile)
	soft.weigh(s.weights[:len(part)], part)
	index, _ := numeric.Locate(s.weights[:len(part)], rest)
	return tile*tileSize + index
}
