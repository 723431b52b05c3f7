//go:build !(amd64 || arm64) || purego

package linalg

func offered() []path { return []path{plain} }
