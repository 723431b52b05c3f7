// Package quoin holds what the packages of the Quoin library share: the error
// values, [Progress] and [Estimate].
package quoin
