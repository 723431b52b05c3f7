// This program writes linalg's assembly. Run it with go generate.
//
// A family of kernels is one file here, which calls register, and becomes
// <family>_amd64.s and <family>_amd64.go. A kernel is written once against the
// methods of emitter, and emitted for each instruction set and precision.
// Package linalg defines kernel "dot" in plain Go, as the variable dotKernel;
// the generated code adds its versions to that variable. The arm64 versions of
// the main kernels are in neon_kernels.go.
package main

import (
	"bytes"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// A kernel's signature names its element type FLOAT.
type kernel struct {
	name, signature string
	emit            func(*emitter)
}

var families = map[string][]kernel{}

// onlyAVX2 holds the families whose AVX2 version also serves AVX-512.
var onlyAVX2 = map[string]bool{}

func register(family string, kernels ...kernel) { families[family] = kernels }

func main() {
	for family, kernels := range families {
		if err := generate(family, kernels); err != nil {
			log.Fatalf("%s: %v", family, err)
		}
	}
	if err := generateNEON(); err != nil {
		log.Fatalf("NEON: %v", err)
	}
}

func generate(family string, kernels []kernel) error {
	ctx := build.NewContext()
	ctx.ConstraintExpr("!purego")
	tables := map[string]operand.Mem{}
	var install bytes.Buffer
	for _, k := range kernels {
		for _, isa := range []string{"AVX2", "AVX512"} {
			if isa == "AVX512" && onlyAVX2[family] {
				fmt.Fprintf(&install, "%[1]sKernel.set(avx512, %[1]sAVX2F32, %[1]sAVX2F64)\n", k.name)
				continue
			}
			for _, size := range []int{4, 8} {
				ctx.Function(fmt.Sprintf("%s%sF%d", k.name, isa, 8*size))
				ctx.Attributes(attr.NOSPLIT)
				ctx.Pragma("noescape")
				ctx.SignatureExpr(strings.ReplaceAll(k.signature, "FLOAT", fmt.Sprint("float", 8*size)))
				k.emit(&emitter{Context: ctx, wide: isa == "AVX512", size: size, tables: tables})
				ctx.VZEROUPPER()
				ctx.RET()
			}
			fmt.Fprintf(&install, "%[1]sKernel.set(%[2]s, %[1]s%[3]sF32, %[1]s%[3]sF64)\n", k.name, strings.ToLower(isa), isa)
		}
	}
	file, err := ctx.Result()
	if err != nil {
		return err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	if err := checkRegisters(file); err != nil {
		return err
	}
	config := printer.Config{Name: "_asm/" + family + ".go", Pkg: "linalg"}
	assembly, err := printer.NewGoAsm(config).Print(file)
	if err != nil {
		return err
	}
	stubs, err := printer.NewStubs(config).Print(file)
	if err != nil {
		return err
	}
	if stubs, err = format.Source(fmt.Appendf(stubs, "\nfunc init() {\n%s}\n", &install)); err != nil {
		return err
	}
	base := filepath.Join("..", family+"_amd64")
	if err := os.WriteFile(base+".s", assembly, 0o644); err != nil {
		return err
	}
	return os.WriteFile(base+".go", stubs, 0o644)
}

// checkRegisters catches an AVX2 kernel that needs more than 16 vectors: avo
// hands out the upper ones regardless, and only AVX-512 can run the result.
func checkRegisters(file *ir.File) error {
	for _, f := range file.Functions() {
		for _, instruction := range f.Instructions() {
			for _, r := range instruction.Registers() {
				if strings.Contains(f.Name, "AVX2") && r.Kind() == reg.KindVector && r.ID().Index() >= 16 {
					return fmt.Errorf("%s uses %s, which AVX2 lacks", f.Name, r.Asm())
				}
			}
		}
	}
	return nil
}
