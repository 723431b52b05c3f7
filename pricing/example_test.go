package pricing_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quoin/quoin/pricing"
)

// A buyer who feigns disinterest costs a posted price more the longer it sells.
// She costs a seller with menus a fixed amount.
func Example() {
	ctx := context.Background()
	for _, rounds := range []int64{1e4, 1e6} {
		discount, err := pricing.NewGeometricDiscount(0.9, rounds)
		if err != nil {
			log.Fatal(err)
		}
		for _, rule := range []pricing.Rule{pricing.Phased, pricing.Monotone} {
			seller, err := pricing.NewMechanism(ctx, discount, &pricing.MechanismOptions{Rule: rule})
			if err != nil {
				log.Fatal(err)
			}
			response, err := pricing.BestResponse(ctx, seller, discount, 0.7, nil)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Printf("%v loses %.0f in %d rounds\n", rule, response.Regret, rounds)
		}
	}
	// Output:
	// phased loses 44 in 10000 rounds
	// monotone loses 288 in 10000 rounds
	// phased loses 44 in 1000000 rounds
	// monotone loses 2844 in 1000000 rounds
}

// Selling online. Here and below, must stands for checking an error.
func ExampleNewMechanism() {
	discount := must(pricing.NewGeometricDiscount(0.9, 1e6))
	seller := must(pricing.NewMechanism(context.Background(), discount, &pricing.MechanismOptions{MaxValue: 256}))

	menu := must(seller.Menu())
	fmt.Printf("%d offers, such as %+v\n", len(menu.Contracts), menu.Contracts[7])
	if err := seller.Choose(menu.Contracts[7]); err != nil {
		log.Fatal(err)
	}

	saved := must(seller.MarshalBinary())
	var restored pricing.Mechanism
	if err := restored.UnmarshalBinary(saved); err != nil {
		log.Fatal(err)
	}
	fmt.Println(restored.Choose(pricing.Contract{Quantity: 1, Payment: 3}))
	// Output:
	// 16 offers, such as {Quantity:0.5 Payment:28}
	// pricing: contract {Quantity:1 Payment:3} is not on the menu of round 1
}

func ExampleNewGeometricDiscount() {
	d := must(pricing.NewGeometricDiscount(0.9, 1e12))
	fmt.Printf("weight %.3g, patience %.3g\n", d.Weight(2), d.Patience())
	// Output: weight 0.81, patience 10
}

func ExampleNewQuasiHyperbolicDiscount() {
	d := must(pricing.NewQuasiHyperbolicDiscount(0.5, 0.9, 1000))
	fmt.Printf("total %.3g, patience %.3g\n", d.Total(), d.Patience())
	// Output: total 5.5, patience 10
}

// A hyperbolic buyer grows more patient with time, so her total weight misleads.
func ExampleNewHyperbolicDiscount() {
	d := must(pricing.NewHyperbolicDiscount(1, 10000))
	fmt.Printf("total %.3g, patience %.0f\n", d.Total(), d.Patience())
	// Output: total 9.79, patience 3679
}

func ExampleNewDiscount() {
	d := must(pricing.NewDiscount([]float64{4, 2, 1}))
	fmt.Println(d.Weight(1), d.Total())
	// Output: 0.5 1.75
}

func ExampleBestResponse() {
	ctx, discount := context.Background(), must(pricing.NewGeometricDiscount(0.5, 3))
	seller := must(pricing.NewMechanism(ctx, discount, &pricing.MechanismOptions{Rule: pricing.Tariff}))
	for _, run := range must(pricing.BestResponse(ctx, seller, discount, 0.6, nil)).Path {
		fmt.Printf("%.3g for %.3f\n", run.Quantity, run.Payment)
	}
	// Output:
	// 0.3 for 0.026
	// 1 for 0.314
	// 1 for 0.528
}

// A grid of values misses the worst buyer. A search between them finds her exactly.
func ExampleWorstRegret() {
	ctx, discount := context.Background(), must(pricing.NewGeometricDiscount(0.5, 12))
	seller := must(pricing.NewMechanism(ctx, discount, &pricing.MechanismOptions{Rule: pricing.PRRFES}))
	values := []float64{0.8, 0.9, 1}
	fmt.Printf("%.3g\n", must(pricing.WorstRegret(ctx, seller, discount, values, nil)).Regret)
	worst := must(pricing.WorstRegret(ctx, seller, discount, values, &pricing.BuyerOptions{Between: true}))
	fmt.Printf("%.3g = %v, as the value rises to %v\n", worst.Regret, worst.ExactRegret, worst.ExactValue)
	// Output:
	// 6.75
	// 6.86 = 439/64, as the value rises to 233/256
}

// A sale halves its price after each refusal.
type sale struct{ price float64 }

func (s *sale) Menu() (pricing.Menu, error) {
	return pricing.Menu{Contracts: []pricing.Contract{{Quantity: 1, Payment: s.price}}}, nil
}

func (s *sale) Choose(c pricing.Contract) error {
	if c.Quantity == 0 {
		s.price /= 2
	}
	return nil
}

func (s *sale) Clone() pricing.Seller { return &sale{s.price} }
func (s *sale) StateKey() string      { return fmt.Sprint(s.price) }

func ExampleSeller() {
	discount := must(pricing.NewGeometricDiscount(0.9, 100))
	response := must(pricing.BestResponse(context.Background(), &sale{price: 1}, discount, 0.8, nil))
	fmt.Printf("she refuses %d times, then pays %v\n", response.Path[0].Rounds, response.Path[1].Payment)
	// Output: she refuses 3 times, then pays 0.125
}

func ExampleReveal() {
	ctx, discount := context.Background(), must(pricing.NewGeometricDiscount(0.5, 20))
	direct := must(pricing.Reveal(ctx, &sale{price: 1}, discount, []float64{0.3, 0.9}, nil))
	fmt.Println("honesty is best:", must(direct.Check(ctx, discount, nil)).Compatible)
	seller := must(direct.Mechanism(ctx, discount, nil))
	fmt.Printf("revenue through menus again: %.3g\n", must(pricing.BestResponse(ctx, seller, discount, 0.9, nil)).Revenue)
	// Output:
	// honesty is best: true
	// revenue through menus again: 9.5
}

// No lie pays here, but the buyer can take the cheap round and leave.
func ExampleDirect_Check() {
	direct := pricing.Direct{Values: []float64{1}, Paths: [][]pricing.Run{{
		{Contract: pricing.Contract{Quantity: 1, Payment: 0.25}, Rounds: 1},
		{Contract: pricing.Contract{Quantity: 1, Payment: 2}, Rounds: 1},
	}}}
	in := must(direct.Check(context.Background(), must(pricing.NewGeometricDiscount(0.5, 2)), nil))
	fmt.Printf("type %d gains %v by leaving after %d round\n", in.Type, in.Gain, in.Rounds)
	// Output: type 0 gains 0.5 by leaving after 1 round
}
