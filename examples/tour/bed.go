package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/examples/internal/study"
)

type bedResult struct {
	Data  string         `json:"data"`
	Times []float64      `json:"times"`
	Gain  quoin.Estimate `json:"gain"`
}

func (b bedResult) String() string {
	return fmt.Sprintf("Given %s, the best three of ten times to draw blood are %v hours.\nThey gain %v nats.", b.Data, b.Times, b.Gain)
}

// visitBed plans a drug study from an earlier one.
func visitBed(ctx context.Context, s setting) (fmt.Stringer, error) {
	data := "twelve generated subjects"
	subjects, err := study.Generate(s.rng)
	if s.data != "" {
		data = "the theophylline study"
		subjects, err = study.Read(filepath.Join(s.data, "bed", "theophylline.csv"))
	}
	if err != nil {
		return nil, err
	}
	model, err := study.Model(subjects, 4.5)
	if err != nil {
		return nil, err
	}
	model.Candidates = mat.NewDense(len(study.Schedule()), 1, study.Schedule())
	choice, err := bed.Choose(ctx, model, &bed.ChooseOptions{Count: 3, Src: s.rng})
	if err != nil {
		return nil, err
	}
	return bedResult{data, slices.Concat(choice.Designs...), choice.Gain.Value}, nil
}
