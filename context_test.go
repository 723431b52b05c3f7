package quoin_test

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
	"github.com/quoin/quoin/privacy"
	"github.com/quoin/quoin/reward"
	"github.com/quoin/quoin/sampling"
	"github.com/quoin/quoin/transport"
)

// longCalls is every exported function and method that takes a context.
var longCalls = []any{
	attention.CompressWithin[float32], attention.Compress[float32], (*attention.CompressedCache[float32]).Step,
	(*attention.CoresetStream[float32]).Add, (*attention.CoresetStream[float32]).Coreset, (*attention.CoresetStream[float32]).Merge,
	(*attention.Coreset[float32]).Certify, (*attention.Coreset[float32]).Validate, (*attention.Coreset[float32]).WorstQuery,
	(*attention.ExactCache[float32]).Append, (*attention.ExactCache[float32]).Step, attention.Exact[float32],
	(*attention.HybridCache[float32]).Calibrate, (*attention.HybridCache[float32]).Step, (*attention.Layer[float32]).Forward,
	(*attention.Layer[float32]).Step, attention.Linear[float32], attention.MiTA[float32],
	(*attention.QuantizedCache[float32]).Append, (*attention.QuantizedCache[float32]).ChooseLayout,
	(*attention.QuantizedCache[float32]).Step, (*attention.Roofline).Search, (*attention.VirtualLayer[float32]).Forward,
	(*attention.VirtualLayer[float32]).Step,

	transport.Adapt, transport.Align, transport.AlignPlan, transport.Assign, transport.Certify, transport.FindPositives,
	transport.Line, (*transport.Map).Apply, transport.NewMap, transport.Problem.Admissible, transport.Problem.CostQuantile,
	transport.ScoreNeighbors, transport.Sinkhorn, transport.SinkhornDivergence, (*transport.SinkhornPlan).Apply,
	(*transport.SinkhornPlan).ApplyTranspose, transport.Sliced, transport.Solve, transport.TransferLabels,

	pricing.BestResponse, (*pricing.Consultations).Fit, (*pricing.Consultations).Impressionability, (*pricing.Contest).Design,
	(*pricing.Contest).Equilibrium, (*pricing.Direct).Check, (*pricing.Direct).Mechanism, pricing.NewMechanism, pricing.NewScales,
	(*pricing.Omnimechanism).Audit, (*pricing.Omnimechanism).Evaluate, (*pricing.Population).AccessRatio,
	(*pricing.Population).Compare, (*pricing.Population).SplitBudget, (*pricing.Population).Welfare, pricing.Reveal,
	(*pricing.Scales).Misranking, (*pricing.Scales).Rate, pricing.WorstRegret,

	privacy.Audit, privacy.Fit, privacy.FitAdaSSP, privacy.Monoculture,

	bed.Certify, bed.Choose, (*bed.Episode).Next, (*bed.Episode).Observe, bed.EstimateGain, bed.EstimateSequential, (*bed.Loop).Next,
	(*bed.Loop).Observe, bed.OrderForRadius, bed.RadiusForOrder, bed.RealizedGain, (*bed.Samples).BestAction, bed.Train,
	bed.WorstCase,

	reward.Disagreement, (*reward.DisagreementResult).Calibrate, reward.ExpectedEnergy, reward.FitNovelty, reward.NewConceptDetector,
	reward.NewNovelty, (*reward.Profile).Minus, reward.ProfileVerifier, reward.Selectivity, reward.StateLift,
	reward.UpdateGeometry[float32],

	sampling.Diffusion.Sample, sampling.Flow.Loss, sampling.Flow.Sample, sampling.Masked.Loss, sampling.Masked.Sample,
	sampling.NewGaussianMixture, sampling.TrainFlow, sampling.TrainTimeNetwork, sampling.Trials.Allocate, sampling.Trials.Recommend,
}

func TestLongCallsAreAllListed(t *testing.T) {
	declaration := regexp.MustCompile(`(?m)^func (\(\w+ \*?[A-Z]\S*\) )?[A-Z]\w*(\[.*?\])?\(ctx `)
	files, _ := filepath.Glob("*/*.go") // the pattern is valid
	declared := 0
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			declared += len(declaration.FindAll(testenv.Read(t, file), -1))
		}
	}
	if declared != len(longCalls) {
		t.Errorf("%d calls take a context, and %d are listed", declared, len(longCalls))
	}
}

// callWithZeros passes ctx, and the zero value for every other argument and the receiver.
func callWithZeros(ctx context.Context, call reflect.Value) error {
	var arguments []reflect.Value
	for argument := range call.Type().Ins() {
		if argument == reflect.TypeFor[context.Context]() {
			arguments = append(arguments, reflect.ValueOf(&ctx).Elem())
		} else {
			arguments = append(arguments, reflect.Zero(argument))
		}
	}
	results := call.Call(arguments)
	err, _ := results[len(results)-1].Interface().(error)
	return err
}

func TestLongCallsCheckTheirContextFirst(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, call := range longCalls {
		call := reflect.ValueOf(call)
		t.Run(filepath.Base(runtime.FuncForPC(call.Pointer()).Name()), func(t *testing.T) {
			var none context.Context
			if err := callWithZeros(none, call); !errors.Is(err, quoin.ErrShape) || !strings.Contains(err.Error(), "ctx is nil") {
				t.Errorf("a nil context gives %v", err)
			}
			if err := callWithZeros(ended, call); !errors.Is(err, context.Canceled) {
				t.Errorf("an ended context gives %v", err)
			}
			if err := callWithZeros(t.Context(), call); err == nil {
				t.Error("zero arguments give no error")
			}
		})
	}
}
