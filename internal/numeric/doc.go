// Package numeric holds the small numerical routines that topic packages share
// and gonum lacks.
package numeric
