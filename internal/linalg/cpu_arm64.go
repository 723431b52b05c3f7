//go:build !purego

package linalg

// Go requires NEON of every arm64 CPU.
func offered() []path { return []path{plain, neon} }
