// Package nn trains small multilayer perceptrons, with backpropagation written
// by hand on the products of package linalg. One training step is
//
//	out := tape.Forward(inputs)             // a row for each example
//	...                                     // set dOut to ∂loss/∂out
//	clear(gradient)
//	tape.Backward(dOut, gradient, linalg.Matrix[T]{})
//	adam.Step(net.Params, gradient, schedule.Rate(step))
//
// and allocates nothing. As in linalg, shapes are the caller's to check.
package nn
