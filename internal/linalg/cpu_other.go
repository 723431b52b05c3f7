//go:build !amd64 || purego

package linalg

func offered() []path { return []path{plain} }
