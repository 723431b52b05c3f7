package main

import (
	"fmt"
	"strings"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/table"
)

// calibrate feeds the roofline one device's rows of a table, and counts them.
func calibrate(roofline *attention.Roofline, hardware attention.Hardware, path, device string) (rows int, err error) {
	t, err := table.Read(path)
	if err != nil {
		return 0, err
	}
	devices, err := t.Strings("device")
	if err != nil {
		return 0, err
	}
	sizes, times := map[string][]int{}, map[string][]float64{}
	for _, name := range []string{"hidden", "ffn", "heads", "kv_heads", "tp", "tokens"} {
		if sizes[name], err = t.Ints(name); err != nil {
			return 0, err
		}
	}
	for _, column := range [][2]string{{"qkv", "qkv_ms"}, {"out", "out_ms"}, {"up", "up_ms"}, {"activation", "act_ms"}, {"down", "down_ms"}} {
		if times[column[0]], err = t.Floats(column[1]); err != nil {
			return 0, err
		}
	}
	hardware.Capacity = 0
	for row, name := range devices {
		if !strings.EqualFold(name, device) {
			continue
		}
		model := attention.Model{Width: sizes["hidden"][row], Hidden: sizes["ffn"][row], Heads: sizes["heads"][row], KVHeads: sizes["kv_heads"][row]}
		model.HeadWidth = model.Width / max(model.Heads, 1) // as the table's format defines it
		operators, _, err := attention.Design{Model: model, Hardware: hardware, Prompt: int64(sizes["tokens"][row]), TensorParallel: sizes["tp"][row]}.Operators()
		for _, op := range operators {
			if milliseconds, timed := times[op.Kind]; timed && err == nil {
				err = roofline.Observe(hardware, op, milliseconds[row]/1000)
			}
		}
		if err != nil {
			return 0, t.Errorf(row, "%w", err)
		}
		rows++
	}
	if rows == 0 {
		return 0, fmt.Errorf("%s: no row has the device %q", path, device)
	}
	return rows, nil
}
