//go:build !purego

package linalg

import "golang.org/x/sys/cpu"

// offered lists the paths that this CPU can run, best last.
func offered() []path {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI2:
		return []path{plain}
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL || !x.HasAVX512BW:
		return []path{plain, avx2}
	}
	return []path{plain, avx2, avx512}
}
