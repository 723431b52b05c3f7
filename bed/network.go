package bed

import (
	"math"
	"math/rand/v2"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
)

// A policy is three networks. An encoder turns each record u = (design, outcome)
// into a score and a few values for each of several heads. A head summarizes the
// history by the mean of its values and of u itself, weighted by exp(score), so
// it can report where the strongest reading was. A designer maps the summary to
// the next design, and an actor maps the last summary to the action.
const (
	heads      = 8
	headValues = 4

	// A log-weight is scoreRange·tanh(score/scoreSoftness).
	scoreRange, scoreSoftness = 15, 5
)

// An architecture fixes the sizes of the networks.
type architecture struct {
	rounds     int
	record     int // numbers in a record
	width      int // of the hidden layers; the actor's are twice that
	choices    int // outputs of the designer
	actions    int // outputs of the actor
	strategy   Strategy
	sumPooling bool
}

func (a *architecture) summary() int { return heads * (headValues + a.record) }

// context is what the designer sees: the summary, the last record and the time.
func (a *architecture) context() int { return a.summary() + a.record + 1 }

func (a *architecture) layers() [3][]int {
	return [3][]int{
		{a.record + 1, a.width, a.width, heads * (1 + headValues)},
		{a.context(), a.width, a.width, a.choices},
		{a.summary(), 2 * a.width, 2 * a.width, a.actions},
	}
}

func (a *architecture) paramCount() int {
	count := a.rounds * a.choices
	for _, sizes := range a.layers() {
		count += padded(nn.ParamCount(sizes...))
	}
	return count
}

// padded rounds up to whole cache lines.
func padded(n int) int { return (n + 15) &^ 15 }

// A network views one vector as the parameters of a policy, or as their gradient.
type network[T linalg.Float] struct {
	architecture
	params                   []T
	encoder, designer, actor *nn.MLP[T]
	offsets                  []T // added to the designer's output, for each round
}

func newNetwork[T linalg.Float](a architecture) *network[T] {
	n := &network[T]{architecture: a, params: linalg.Aligned[T](a.paramCount())}
	rest := n.params
	for i, part := range []**nn.MLP[T]{&n.encoder, &n.designer, &n.actor} {
		*part = nn.View(rest, nn.SiLU, a.layers()[i]...)
		rest = rest[padded(len((*part).Params)):]
	}
	n.offsets = rest
	return n
}

func (n *network[T]) randomize(rng *rand.Rand, boxed bool) {
	for _, part := range []*nn.MLP[T]{n.encoder, n.designer, n.actor} {
		part.InitUniform(rng)
	}
	weights, biases := n.designer.Layer(n.designer.Layers() - 1)
	linalg.Scale(weights.Data, 0.1, weights.Data)
	clear(biases)
	spread := 0.2
	if n.strategy == Static {
		spread = 0.7
	}
	for i := range n.offsets {
		n.offsets[i] = T(spread * rng.NormFloat64())
		// A design that starts to one side of a box tends to stay at that end, so
		// the rounds start in pairs on opposite sides. With many rounds one more at an
		// end matters little, and a wide start only slows the learning.
		if boxed && i/n.choices%2 == 1 {
			n.offsets[i] = -n.offsets[i-n.choices]
		} else if boxed {
			n.offsets[i] += T(math.Copysign(0.7*min(1, 4/float64(n.rounds)), float64(n.offsets[i])))
		}
	}
}

// An unrolled network runs a batch of histories, one round after another. Its
// lists have an entry for each round if it is to be differentiated, and
// otherwise one entry that every round overwrites.
type unrolled[T linalg.Float] struct {
	*network[T]
	rows                 int
	contexts, records    []linalg.Matrix[T]
	codes                []linalg.Matrix[T] // the encoder's outputs: scores, then values, heads running fastest
	gates, squashed      [][]T              // each head's share for the new record, and the sigmoid behind its weight
	mass                 []T                // each head's total weight
	encoders, designers  []*nn.Tape[T]
	acting               *nn.Tape[T]
	choice               linalg.Matrix[T]
	dContext, dCode      linalg.Matrix[T]
	dRecord, dDesignerIn linalg.Matrix[T]
	dLogMass             []T
}

func (n *network[T]) unroll(rows int, differentiable bool) *unrolled[T] {
	u := &unrolled[T]{network: n, rows: rows, mass: make([]T, rows*heads), acting: n.actor.NewTape(rows), choice: linalg.NewMatrix[T](rows, n.choices)}
	kept := 1
	if differentiable {
		kept = n.rounds + 1
		u.dContext, u.dDesignerIn = linalg.NewMatrix[T](rows, n.context()), linalg.NewMatrix[T](rows, n.context())
		u.dCode, u.dRecord, u.dLogMass = linalg.NewMatrix[T](rows, n.encoder.Outputs()), linalg.NewMatrix[T](rows, n.record+1), make([]T, rows*heads)
	}
	u.encoders, u.designers, u.codes = n.encoder.NewTapes(kept, rows), n.designer.NewTapes(kept, rows), make([]linalg.Matrix[T], kept)
	for range kept {
		u.contexts, u.records = append(u.contexts, linalg.NewMatrix[T](rows, n.context())), append(u.records, linalg.NewMatrix[T](rows, n.record+1))
		u.gates, u.squashed = append(u.gates, make([]T, rows*heads)), append(u.squashed, make([]T, rows*heads))
	}
	u.reset()
	return u
}

func (u *unrolled[T]) slot(round int) int { return round % len(u.contexts) }

func (u *unrolled[T]) time(round int) T { return 2*T(round)/T(u.rounds) - 1 }

// reset forgets the histories.
func (u *unrolled[T]) reset() {
	clear(u.mass)
	clear(u.contexts[0].Data)
	for i := range u.rows {
		u.contexts[0].Row(i)[u.context()-1] = u.time(0)
	}
}

// propose returns the designer's output for a round, one row for each history.
func (u *unrolled[T]) propose(round int) linalg.Matrix[T] {
	if u.strategy == Adaptive {
		copy(u.choice.Data, u.designers[u.slot(round)].Forward(u.contexts[u.slot(round)]).Data)
	} else {
		clear(u.choice.Data)
	}
	offsets := row(u.offsets, round, u.choices)
	for i := range u.rows {
		for k, offset := range offsets {
			u.choice.Data[i*u.choices+k] += offset
		}
	}
	return u.choice
}

// recordOf is where the caller writes a history's standardized record before absorb.
func (u *unrolled[T]) recordOf(round, i int) []T { return u.records[u.slot(round)].Row(i)[:u.record] }

// absorb adds the round's records to the summaries.
func (u *unrolled[T]) absorb(round int) {
	now := u.slot(round)
	records := u.records[now]
	for i := range u.rows {
		records.Row(i)[u.record] = u.time(round)
	}
	u.codes[now] = u.encoders[now].Forward(records)
	u.weigh(now)
	for i := range u.rows {
		before, after := u.contexts[now].Row(i), u.contexts[u.slot(round+1)].Row(i)
		code, record := u.codes[now].Row(i), u.recordOf(round, i)
		gate, keep := u.blend(now, i)
		for k := range headValues {
			old, value, next := headsAt(before, k), headsAt(code, k+1), headsAt(after, k)
			for h := range heads {
				next[h] = keep[h]*old[h] + gate[h]*value[h]
			}
		}
		for k, value := range record {
			old, next := headsAt(before, headValues+k), headsAt(after, headValues+k)
			for h := range heads {
				next[h] = keep[h]*old[h] + gate[h]*value
			}
		}
		copy(after[u.summary():], record)
		after[len(after)-1] = u.time(round + 1)
	}
}

func headsAt[T linalg.Float](values []T, i int) *[heads]T { return (*[heads]T)(values[i*heads:]) }

// weigh turns scores into gates: a weight over the head's total so far.
func (u *unrolled[T]) weigh(slot int) {
	gates, squashed := u.gates[slot], u.squashed[slot]
	if u.sumPooling {
		linalg.Fill(gates, T(1/math.Sqrt(float64(u.rounds))))
		return
	}
	for i := range u.rows {
		*headsAt(squashed, i) = *headsAt(u.codes[slot].Row(i), 0)
	}
	// tanh(x) is 2·sigmoid(2x) − 1.
	linalg.Scale(squashed, 2.0/scoreSoftness, squashed)
	linalg.Logistic(squashed, squashed)
	linalg.Scale(gates, 2*scoreRange, squashed)
	linalg.ExpSum(gates, gates, scoreRange)
	for i, weight := range gates {
		u.mass[i] += weight
		gates[i] = weight / u.mass[i]
	}
}

// blend returns the shares of the new record and of the old summary in the new summary.
func (u *unrolled[T]) blend(slot, i int) (gate, keep [heads]T) {
	gate = *headsAt(u.gates[slot], i)
	for h := range heads {
		if keep[h] = 1; !u.sumPooling {
			keep[h] -= gate[h]
		}
	}
	return gate, keep
}

// act returns the actor's output after the last round.
func (u *unrolled[T]) act() linalg.Matrix[T] {
	return u.acting.Forward(u.contexts[u.slot(u.rounds)].Slice(0, u.rows, 0, u.summary()))
}

// backAct starts backpropagation, which adds to gradient.
func (u *unrolled[T]) backAct(dAction linalg.Matrix[T], gradient *network[T]) {
	clear(u.dContext.Data)
	clear(u.dLogMass)
	u.acting.Backward(dAction, gradient.actor.Params, u.dContext.Slice(0, u.rows, 0, u.summary()))
}

// backAbsorb takes dContext back across absorb, and returns the derivative by the records.
func (u *unrolled[T]) backAbsorb(round int, gradient *network[T]) linalg.Matrix[T] {
	for i := range u.rows {
		before, dContext := u.contexts[round].Row(i), u.dContext.Row(i)
		code, dCode := u.codes[round].Row(i), u.dCode.Row(i)
		gate, keep := u.blend(round, i)
		var dGate [heads]T
		for k := range headValues {
			old, value, d, dValue := headsAt(before, k), headsAt(code, k+1), headsAt(dContext, k), headsAt(dCode, k+1)
			for h := range heads {
				dGate[h] += d[h] * (value[h] - old[h])
				dValue[h], d[h] = gate[h]*d[h], keep[h]*d[h]
			}
		}
		dLast := dContext[u.summary():]
		for k, value := range u.recordOf(round, i) {
			old, d, dValue := headsAt(before, headValues+k), headsAt(dContext, headValues+k), dLast[k]
			for h := range heads {
				dGate[h] += d[h] * (value - old[h])
				dValue += gate[h] * d[h]
				d[h] *= keep[h]
			}
			dLast[k] = dValue
		}
		if u.sumPooling {
			continue
		}
		// Working in log-weights keeps every term bounded, however large a weight is.
		dScore, dLogMass, squashed := headsAt(dCode, 0), headsAt(u.dLogMass, i), headsAt(u.squashed[round], i)
		for h := range heads {
			dLogWeight := gate[h] * (dGate[h]*keep[h] + dLogMass[h])
			dLogMass[h] -= dLogWeight
			dScore[h] = dLogWeight * (4.0 * scoreRange / scoreSoftness) * squashed[h] * (1 - squashed[h])
		}
	}
	u.encoders[round].Backward(u.dCode, gradient.encoder.Params, u.dRecord)
	for i := range u.rows {
		dLast, dRecord := u.dContext.Row(i)[u.summary():], u.dRecord.Row(i)
		for k, d := range dLast {
			dRecord[k] += d
		}
		clear(dLast)
	}
	return u.dRecord
}

// backPropose takes the derivative by a round's proposals into dContext.
func (u *unrolled[T]) backPropose(round int, dChoice linalg.Matrix[T], gradient *network[T]) {
	dOffsets := row(gradient.offsets, round, u.choices)
	for i := range u.rows {
		for k, d := range dChoice.Row(i) {
			dOffsets[k] += d
		}
	}
	if u.strategy == Adaptive {
		u.designers[round].Backward(dChoice, gradient.designer.Params, u.dDesignerIn)
		linalg.Axpy(1, u.dDesignerIn.Data, u.dContext.Data)
	}
}
